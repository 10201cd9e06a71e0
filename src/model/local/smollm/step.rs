//! What the model is asked for next. This follows from its own calls and how they ended, and never
//! from the user's words.
//!
//! Asked after a result whether more is to do, the model guesses. But while it writes its list of
//! calls it knows well whether another follows. So a reply ends where the list turns to another
//! tool, whose arguments may need the result, and that tool is noted for the next request.

use std::sync::Arc;

use serde_json::json;

use super::functions::{Function, Functions, Kind};
use crate::model::{Message, Replay, ToolCall};

/// After so many failed calls, or calls in all, for one prompt, the model is going in circles.
const MAX_FAILURES: usize = 3;
const MAX_CALLS: usize = 16;

pub(super) enum Step<'a> {
    /// A new prompt: any function, or none.
    Open,
    /// The function that the model said would follow, or one that failed before it looked around.
    Continue(&'a Function),
    /// A call failed: the same tool again, a look at the files, or giving up.
    Recover(Vec<&'a Function>),
    /// Text about the results.
    Answer,
}

/// Notes on a reply's last call which tool the model named next.
pub(super) fn note_next(call: &mut ToolCall, next: &Function) {
    call.replay = Some(Replay::Plain(json!({"next": next.tool})));
}

/// The calls since the last user message, each with whether it failed.
pub(super) struct Attempts<'a> {
    all: Vec<(&'a ToolCall, bool)>,
    /// Where the latest reply's calls start.
    latest: usize,
}

impl<'a> Attempts<'a> {
    pub(super) fn new(messages: &'a [Arc<Message>]) -> Self {
        let mut attempts = Self { all: Vec::new(), latest: 0 };
        for message in messages {
            match &**message {
                Message::User(_) => attempts = Self { all: Vec::new(), latest: 0 },
                Message::Assistant(reply) => {
                    attempts.latest = attempts.all.len();
                    attempts.all.extend(reply.calls().map(|call| (call, false)));
                }
                Message::ToolResult(result) => {
                    let mut latest = attempts.all[attempts.latest..].iter_mut();
                    if let Some((_, failed)) =
                        latest.find(|(call, _)| call.id == result.tool_call_id)
                    {
                        *failed = result.is_error;
                    }
                }
            }
        }
        attempts
    }

    pub(super) fn last(&self) -> Option<(&'a ToolCall, bool)> {
        self.all.last().copied()
    }

    pub(super) fn step<'f>(&self, functions: &'f Functions) -> Step<'f> {
        let latest = &self.all[self.latest..];
        let Some((last, _)) = latest.last() else { return Step::Open };
        let failures = self.all.iter().filter(|(_, failed)| *failed).count();
        if failures >= MAX_FAILURES || self.all.len() >= MAX_CALLS {
            return Step::Answer;
        }
        if let Some((failed, _)) = latest.iter().find(|(_, failed)| *failed) {
            // No other change is on offer: the model would create a file that it failed to read.
            let may_help =
                |f: &&Function| f.tool == failed.name || matches!(f.kind, Kind::Read | Kind::List);
            return Step::Recover(functions.offered.iter().filter(may_help).collect());
        }
        let named = last.replay.as_ref().and_then(|replay| replay.data()["next"].as_str());
        let unmended = self.all[..self.latest]
            .last()
            .filter(|(call, failed)| *failed && call.name != last.name);
        let next = unmended.map(|(call, _)| call.name.as_str()).or(named);
        next.and_then(|tool| functions.of_tool(tool)).map_or(Step::Answer, Step::Continue)
    }

    /// Whether `call` could only give what it gave before: it succeeded, or has only just failed.
    pub(super) fn would_repeat(&self, call: &ToolCall) -> bool {
        let mut earlier = self.all.iter().enumerate();
        earlier
            .any(|(index, (made, failed))| is_same(made, call) && (!failed || index >= self.latest))
    }
}

pub(super) fn is_same(one: &ToolCall, other: &ToolCall) -> bool {
    one.name == other.name && one.arguments == other.arguments
}
