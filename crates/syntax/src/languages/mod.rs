mod go;
mod java;
mod javascript;
mod python;
mod rust;
mod text;

pub(crate) use self::text::TEXT;
use crate::Language;

pub(crate) static ALL: &[&Language] = &[
    &python::PYTHON,
    &rust::RUST,
    &javascript::JAVASCRIPT,
    &javascript::TYPESCRIPT,
    &javascript::TSX,
    &go::GO,
    &java::JAVA,
];
