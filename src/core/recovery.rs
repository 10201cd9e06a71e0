//! Mends a history that the provider refuses, so that the refusal is not for ever, and notices one
//! that it cuts in silence.

use std::sync::Arc;

use super::conversation::Conversation;
use super::{Ending, Entry, RewriteReason};
use crate::model::{AssistantMessage, FailureKind, Message, ProviderError, estimate, projection};

impl Conversation<'_> {
    /// Some local servers drop the start of a long prompt without a word; only their count tells.
    pub(super) async fn notice_truncation(&self, reply: &AssistantMessage) {
        let (counted, model) = (reply.usage.prompt(), self.agent.provider.model());
        // No server's window is smaller, and a small model's provider shortens results itself.
        if !(2_000..40_000).contains(&counted) || model.small {
            return;
        }
        let sent =
            estimate::fixed(&self.agent.template) + estimate::messages(self.history.messages());
        if counted * 2 < sent {
            let warning = format!(
                "{} counted {counted} prompt tokens of about {sent} sent, so the server \
                 seems to truncate the conversation. Raise its context window (for Ollama, \
                 OLLAMA_CONTEXT_LENGTH), or set `context` for this model in config.toml.",
                model.provider
            );
            self.scope.warn_once("truncation", warning).await;
        }
    }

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
            self.history.commit(Entry::Rewrite { messages }).await?;
        }
        Ok(changed)
    }
}
