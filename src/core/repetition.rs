//! Notices a model that makes the same call, with the same result, turn after turn.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use agent_tools::Content;

use super::{Ending, Outcome};
use crate::model::{Message, ToolCall};

const WARN_AT: u32 = 3;
const STOP_AT: u32 = 6;

#[derive(Default)]
pub(super) struct Repetition {
    last: BTreeSet<u64>,
    times: u32,
}

impl Repetition {
    /// Takes in a turn's calls and their results, and gives the warning that is due, if any. A
    /// turn with anything new in it is progress.
    pub(super) fn observe(
        &mut self,
        calls: &[ToolCall],
        results: &[Arc<Message>],
    ) -> Result<Option<String>, Ending> {
        let turn = calls.iter().zip(results).map(|(call, result)| digest(call, result)).collect();
        self.times = if turn == self.last { self.times + 1 } else { 1 };
        self.last = turn;
        let name = calls.first().map_or("", |call| &call.name);
        let fact =
            format!("repeated the same `{name}` call {} times with the same result", self.times);
        match self.times {
            WARN_AT => Ok(Some(format!(
                "Warning: you have {fact}. It will not change. Do something different or give \
                 your answer; at {STOP_AT} times the run is stopped."
            ))),
            STOP_AT => Err(Ending::new(Outcome::Limit, format!("Stopped: the model {fact}."))),
            _ => Ok(None),
        }
    }
}

fn digest(call: &ToolCall, result: &Message) -> u64 {
    let mut hasher = DefaultHasher::new();
    // An object's hash does not depend on the order of its keys.
    (&call.name, &call.arguments).hash(&mut hasher);
    if let Message::ToolResult(result) = result {
        match result.details["fullOutputPath"].as_str() {
            // The file that holds a long output has a new name each time.
            Some(spill) => Content::join_text(&result.content).replace(spill, "").hash(&mut hasher),
            None => result.content.hash(&mut hasher),
        }
    }
    hasher.finish()
}
