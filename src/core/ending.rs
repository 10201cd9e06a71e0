//! How a run ended.

use serde::Serialize;

use crate::model::{FailureKind, ProviderError};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Outcome {
    Answered,
    Error,
    /// The cap on steps or cost, or a call that kept repeating.
    Limit,
    /// A call waits for a person's approval.
    Paused,
    Interrupted,
}

#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Ending {
    pub outcome: Outcome,
    /// The answer or, for any other outcome, the reason.
    pub text: String,
    /// What kind of failure it was, if the provider's.
    pub failure: Option<FailureKind>,
    /// The error is in what the user asked for.
    pub(crate) misuse: bool,
}

impl Ending {
    pub fn new(outcome: Outcome, text: impl Into<String>) -> Self {
        Self { outcome, text: text.into(), failure: None, misuse: false }
    }

    pub fn answered(answer: impl Into<String>) -> Self {
        Self::new(Outcome::Answered, answer)
    }

    pub fn error(reason: impl Into<String>) -> Self {
        Self::new(Outcome::Error, reason)
    }

    pub(crate) fn interrupted() -> Self {
        Self::new(Outcome::Interrupted, "Interrupted.")
    }

    pub fn answer(&self) -> Option<&str> {
        (self.outcome == Outcome::Answered).then_some(&self.text)
    }
}

impl From<ProviderError> for Ending {
    fn from(error: ProviderError) -> Self {
        Self { failure: Some(error.kind), ..Self::error(error.message) }
    }
}
