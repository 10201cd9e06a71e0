//! Why a request failed, sorted by what can be done about it.

use std::time::Duration;

/// A failed request. The message names the provider, the cause and the next step.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct ProviderError {
    /// What can be done about it.
    pub kind: FailureKind,
    /// For the user.
    pub message: String,
    /// How long the server asked us to wait.
    pub retry_after: Option<Duration>,
    /// The real context window, if an overflow error named it.
    pub window: Option<u64>,
}

impl ProviderError {
    /// An error that names no wait and no window.
    pub fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), retry_after: None, window: None }
    }
}

/// Why a request failed, sorted by what can be done about it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum FailureKind {
    /// The same request may work if sent again.
    Transient,
    /// The key is missing or refused, or the account cannot pay.
    Auth,
    /// The request is larger than the model takes.
    Overflow,
    /// The request holds an image that the provider refuses.
    Image,
    /// The request holds signed reasoning that the provider refuses.
    Signature,
    /// Sending it again would fail again.
    Fatal,
}
