//! The journal's entries, and the history that is their fold.

use std::io;
use std::sync::Arc;

use agent_tools::Content;
use agent_tools::internal::SeenFiles;
use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};

use super::{Answer, ApprovalRequest, Ending, EventKind, Scope};
use crate::model::{Message, ToolCall, ToolResultMessage};

const NOT_APPROVED: &str = "Not run: the user went on without approving it.";
pub(super) const ABANDONED: &str = "Interrupted before it gave a result. It may have run in part, \
                                    or not at all; check before you repeat it.";

/// One fact of a conversation.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Entry {
    /// A message was added.
    #[non_exhaustive]
    Message {
        /// The message.
        message: Arc<Message>,
    },
    /// From here on these stand for all earlier messages. They are stored whole, not by position,
    /// so that a damaged earlier record cannot shift them.
    #[non_exhaustive]
    Rewrite {
        /// The whole history as it now is.
        messages: Vec<Arc<Message>>,
    },
    /// A call waits for a person.
    #[non_exhaustive]
    Asked {
        /// What is asked.
        request: Box<ApprovalRequest>,
    },
    /// A person has answered.
    #[non_exhaustive]
    Answered {
        /// The request's id.
        request: String,
        /// What they said.
        answer: Answer,
    },
    /// A state graph has moved on.
    #[non_exhaustive]
    Checkpoint {
        /// `None` once it has ended or been left.
        checkpoint: Option<Checkpoint>,
    },
}

/// Enough for a state graph to go on.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Checkpoint {
    /// The graph's name.
    pub flow: String,
    /// The node that runs next.
    pub next: String,
    /// The graph's state, serialized.
    pub state: serde_json::Value,
}

impl Entry {
    /// The text, if this is a person's prompt.
    pub(crate) fn prompt(&self) -> Option<String> {
        match self {
            Self::Message { message } if message.is_prompt() => Some(message.text()),
            _ => None,
        }
    }
}

impl From<Message> for Entry {
    fn from(message: Message) -> Self {
        Self::Message { message: Arc::new(message) }
    }
}

/// Where entries are kept. The loop awaits each before it acts on it, and stops if one fails.
pub trait Journal: Send + Sync + 'static {
    /// Stores one entry behind the others. Collect them into a [`History`] to go on later.
    fn append<'a>(&'a self, entry: &'a Entry) -> BoxFuture<'a, io::Result<()>>;

    /// Makes what was appended survive a power cut. Awaited before any call that may change files.
    fn sync(&self) -> BoxFuture<'_, io::Result<()>> {
        Box::pin(async { Ok(()) })
    }
}

/// A conversation so far. The default is empty and lives in memory alone.
#[derive(Default)]
pub struct History {
    messages: Vec<Arc<Message>>,
    seen: Arc<SeenFiles>,
    pending: Option<Box<ApprovalRequest>>,
    checkpoint: Option<Checkpoint>,
    journal: Option<Arc<dyn Journal>>,
}

impl History {
    /// An empty history with no journal.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sends each later entry to `journal`.
    pub fn with_journal(self, journal: Arc<dyn Journal>) -> Self {
        Self { journal: Some(journal), ..self }
    }

    /// Oldest first, as the last rewrite left them.
    pub fn messages(&self) -> &[Arc<Message>] {
        &self.messages
    }

    /// The approval at which the conversation is paused.
    pub fn pending_approval(&self) -> Option<&ApprovalRequest> {
        self.pending.as_deref()
    }

    /// Where an unfinished state graph stands.
    pub fn checkpoint(&self) -> Option<&Checkpoint> {
        self.checkpoint.as_ref()
    }

    /// Appends to the journal and, if that worked, to this history.
    pub async fn record(&mut self, entry: Entry) -> io::Result<()> {
        if let Some(journal) = &self.journal {
            journal.append(&entry).await?;
        }
        self.fold(entry);
        Ok(())
    }

    /// As [`Self::record`], within a run, which a failure ends.
    pub(crate) async fn commit(&mut self, entry: Entry) -> Result<(), Ending> {
        self.record(entry).await.map_err(saving_failed)
    }

    /// Commits a whole message, with its events.
    pub(crate) async fn add(&mut self, message: Message, scope: &Scope) -> Result<(), Ending> {
        let message = Arc::new(message);
        scope.emit(EventKind::MessageStart { message: message.clone() }).await;
        self.end_message(message, scope).await
    }

    /// Commits a message whose start has been announced.
    pub(super) async fn end_message(
        &mut self,
        message: Arc<Message>,
        scope: &Scope,
    ) -> Result<(), Ending> {
        self.commit(Entry::Message { message: message.clone() }).await?;
        scope.emit(EventKind::MessageEnd { message }).await;
        Ok(())
    }

    pub(super) async fn sync(&self) -> Result<(), Ending> {
        match &self.journal {
            Some(journal) => journal.sync().await.map_err(saving_failed),
            None => Ok(()),
        }
    }

    pub(crate) fn seen(&self) -> Arc<SeenFiles> {
        self.seen.clone()
    }

    /// The answer that the conversation ends with, unless work is unfinished.
    pub(crate) fn answer(&self) -> Option<String> {
        let is_note =
            |message: &&Arc<Message>| matches!(&***message, Message::User(user) if user.synthetic);
        let Message::Assistant(reply) =
            &**self.messages.iter().rfind(|message| !is_note(message))?
        else {
            return None;
        };
        Some(reply.text()).filter(|text| {
            reply.is_complete() && reply.calls().count() == 0 && !text.trim().is_empty()
        })
    }

    /// A result for each open call, to give up on them: nothing may come between a call and its result.
    pub(crate) fn missing_results(&self) -> Vec<Message> {
        let text = match self.pending_approval() {
            Some(_) => NOT_APPROVED,
            None => ABANDONED,
        };
        let result = |call| ToolResultMessage::new(call, vec![Content::text(text)], true);
        self.open_calls().iter().map(result).map(Message::ToolResult).collect()
    }

    /// The calls of the last reply that have no result yet.
    pub(crate) fn open_calls(&self) -> Vec<ToolCall> {
        let mut answered = Vec::new();
        for message in self.messages.iter().rev() {
            match &**message {
                Message::ToolResult(result) => answered.push(&result.tool_call_id),
                Message::Assistant(reply) => {
                    return reply
                        .calls()
                        .filter(|call| !answered.contains(&&call.id))
                        .cloned()
                        .collect();
                }
                Message::User(_) => break,
            }
        }
        Vec::new()
    }

    fn fold(&mut self, entry: Entry) {
        // Whatever follows a request settles it.
        self.pending = None;
        match entry {
            Entry::Asked { request } => self.pending = Some(request),
            Entry::Answered { .. } => {}
            Entry::Checkpoint { checkpoint } => self.checkpoint = checkpoint,
            Entry::Message { message } => self.push(message),
            Entry::Rewrite { messages } => {
                self.messages.clear();
                self.seen = Arc::default();
                messages.into_iter().for_each(|message| self.push(message));
            }
        }
    }

    fn push(&mut self, message: Arc<Message>) {
        if let Message::ToolResult(result) = &*message {
            Arc::make_mut(&mut self.seen).absorb(&result.details);
        }
        self.messages.push(message);
    }
}

impl FromIterator<Entry> for History {
    fn from_iter<I: IntoIterator<Item = Entry>>(entries: I) -> Self {
        let mut history = Self::new();
        entries.into_iter().for_each(|entry| history.fold(entry));
        history
    }
}

pub(crate) fn saving_failed(error: io::Error) -> Ending {
    Ending::error(format!(
        "Saving the session failed: {error}. The run stopped, so that nothing happens unrecorded."
    ))
}
