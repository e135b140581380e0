//! The text of an error, or of several at once.

use std::error::Error;

use super::text::printable_message;

const NEXT_ERROR: &str = "\n\nerror: ";

#[derive(Debug, thiserror::Error)]
#[error("{}", .0.join(NEXT_ERROR))]
struct Errors(Vec<String>);

/// Fails with one error that lists all of `errors`, if there are any.
pub fn fail_with_all(errors: &[String]) -> anyhow::Result<()> {
    if errors.is_empty() { Ok(()) } else { Err(Errors(errors.to_vec()).into()) }
}

/// An error followed by its causes, safe to print.
pub(super) fn describe(error: &anyhow::Error) -> String {
    let causes = error.chain().map(|cause| {
        let messages = messages(cause);
        Vec::from_iter(messages.iter().map(|text| printable_message(text))).join(NEXT_ERROR)
    });
    causes.collect::<Vec<_>>().join(": ")
}

fn registry_error<'a>(cause: &'a (dyn Error + 'static)) -> Option<&'a railkit_registry::Error> {
    match cause.downcast_ref().or(cause.downcast_ref().map(Box::as_ref)) {
        Some(railkit_components::Error::Config(error)) => Some(error),
        _ => cause.downcast_ref(),
    }
}

/// The separate messages of an error that is a list of them, or else its one message.
fn messages(cause: &(dyn Error + 'static)) -> Vec<String> {
    if let Some(Errors(messages)) = cause.downcast_ref() {
        messages.clone()
    } else if let Some(railkit_config::Error::Invalid(reports)) = cause.downcast_ref() {
        reports.iter().map(ToString::to_string).collect()
    } else if let Some(railkit_registry::Error::Config(problems)) = registry_error(cause) {
        problems.iter().map(ToString::to_string).collect()
    } else {
        vec![cause.to_string()]
    }
}
