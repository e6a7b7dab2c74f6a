//! `switchback schema`.

use switchback_workflows::settings_schema;

use crate::CommandOutput;

pub(crate) fn run() -> CommandOutput {
    let schema = settings_schema();
    let text = format!("{schema:#}\n");
    CommandOutput::of(schema, text)
}
