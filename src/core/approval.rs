//! Asking a person whether a call may run.

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use agent_tools::Effect;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::oneshot;

use crate::lock::lock;

/// A call or a question that waits for a person. Answer it with [`Control::answer`].
///
/// [`Control::answer`]: crate::Control::answer
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ApprovalRequest {
    /// What an answer names it by.
    pub id: String,
    /// The call's id; empty for a question.
    pub tool_call_id: String,
    /// The tool, or the subject of a question.
    pub tool_name: String,
    /// The call's arguments, or what is asked.
    pub args: Value,
    /// What the call would do.
    pub effects: Vec<Effect>,
    /// Why it asks.
    pub reason: String,
    /// What the call would change, as a unified diff.
    pub diff: Option<String>,
    /// The allow rules that [`Answer::Always`] adds. With none, it allows just this call.
    pub always: Vec<String>,
    /// For a subagent's request, in the history of the agent that called it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) delegated: Option<Delegated>,
}

/// The call that a paused subagent works for, and what it needs to go on.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Delegated {
    pub(crate) call: String,
    pub(crate) state: Value,
}

impl ApprovalRequest {
    /// A request that is not about a call; `subject` stands where the tool's name would.
    pub(crate) fn question(subject: &str, args: Value, reason: &str) -> Self {
        Self {
            id: format!("{:016x}", fastrand::u64(..)),
            tool_call_id: String::new(),
            tool_name: subject.into(),
            args,
            effects: Vec::new(),
            reason: reason.into(),
            diff: None,
            always: Vec::new(),
            delegated: None,
        }
    }
}

/// What a person says to an [`ApprovalRequest`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Answer {
    /// Run it this once.
    Allow,
    /// Run it, and add the rules in [`ApprovalRequest::always`] to the policy.
    Always,
    /// Do not run it. With words for the model, which may be empty.
    Deny(String),
    /// Run it with these arguments instead. Deny rules still hold.
    Edit(Value),
    /// The answer to a question, such as one of `ask_user`.
    Reply(String),
    /// End the run. The request stays in the history, for a later run to take up.
    Pause,
}

/// The requests of one run that have no answer yet.
#[derive(Default)]
pub(super) struct Approvals {
    waiting: Mutex<HashMap<String, oneshot::Sender<Answer>>>,
    /// An answer, to a request in the history, that came before the run did.
    prepared: Mutex<Option<(String, Answer)>>,
    /// Somebody holds the means to answer. If not, waiting would be for ever.
    attended: AtomicBool,
    /// Carries a subagent's request and state between its tool and the loop: out when it pauses,
    /// and back in when its call is taken up again.
    pub(super) handed_over: Mutex<Option<(ApprovalRequest, Value)>>,
    /// Agents that run side by side put their questions one at a time.
    pub(super) turn: tokio::sync::Mutex<()>,
}

impl Approvals {
    pub(super) fn attend(&self) {
        self.attended.store(true, Ordering::Relaxed);
    }

    pub(super) fn prepare(&self, id: &str, answer: Answer) {
        *lock(&self.prepared) = Some((id.into(), answer));
    }

    pub(super) fn take_prepared(&self, id: &str) -> Option<Answer> {
        lock(&self.prepared)
            .take_if(|(prepared_for, _)| prepared_for == id)
            .map(|(_, answer)| answer)
    }

    /// The receiver fails at once if nobody can answer.
    pub(super) fn open(&self, id: &str) -> oneshot::Receiver<Answer> {
        let (sender, receiver) = oneshot::channel();
        if self.attended.load(Ordering::Relaxed) {
            lock(&self.waiting).insert(id.into(), sender);
        }
        receiver
    }

    pub(super) fn answer(&self, id: &str, answer: Answer) -> bool {
        lock(&self.waiting).remove(id).is_some_and(|sender| sender.send(answer).is_ok())
    }
}
