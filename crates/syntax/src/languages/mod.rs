mod python;
mod rust;

use crate::Language;

pub(crate) static ALL: &[&Language] = &[&python::PYTHON, &rust::RUST];
