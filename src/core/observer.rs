//! Watching a run from inside. Unlike a subscriber, an observer is called in step with the run and
//! is lent what it sees, so its clock is exact and a delta costs it no copy.

use super::{Answer, EventKind, Scope};
use crate::model::{ModelInfo, ProviderError, Usage};

pub(crate) trait Observer: Send + Sync {
    /// The run waits for this, so it must not block.
    fn observe(&self, scope: &Scope, sign: Sign<'_>);
}

/// The events, and what they leave out.
#[derive(Clone, Copy)]
pub(crate) enum Sign<'a> {
    Event(&'a EventKind),
    /// A request is sent: for a turn or a summary, for the first time or again.
    Attempt(&'a ModelInfo),
    Failed(&'a ProviderError),
    Replied(Usage),
    /// The wait for a person is over; `None` if by a cancel.
    Answered(Option<&'a Answer>),
}
