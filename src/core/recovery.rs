//! Mends a history that the provider refuses, so that the refusal is not for ever.

use std::sync::Arc;

use super::conversation::Conversation;
use super::{Ending, Entry, RewriteReason};
use crate::model::{FailureKind, Message, ProviderError, projection};

impl Conversation<'_> {
    /// Whether the history has changed in a way that may get the request through.
    pub(super) async fn recover(&mut self, error: &ProviderError) -> Result<bool, Ending> {
        let (mend, what): (fn(&Message) -> Option<Message>, _) = match error.kind {
            FailureKind::Overflow => {
                return self.rewrite(RewriteReason::Overflow { window: error.window }).await;
            }
            FailureKind::Image => {
                (|message| projection::without_images(message, "the provider refused it"), "images")
            }
            FailureKind::Signature => (projection::without_signatures, "signed reasoning"),
            _ => return Ok(false),
        };
        let mut changed = false;
        let messages = (self.history.messages().iter())
            .map(|message| {
                mend(message).inspect(|_| changed = true).map_or(message.clone(), Arc::new)
            })
            .collect();
        if changed {
            self.scope.warn(format!("{} Going on without the {what}.", error.message)).await;
            self.record(Entry::Rewrite { messages }).await?;
        }
        Ok(changed)
    }
}
