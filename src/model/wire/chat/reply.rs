//! Reads a Chat Completions stream, however the server numbers, splits and finishes its calls.

use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::model::wire::{Decoder, Draft, Fault, Step, count_of, items, text_of};
use crate::model::{Block, FailureKind, Replay, StopReason, ToolCall};

/// No model makes this many calls at once; a server that does is broken.
const MAX_CALLS: usize = 1_024;

#[derive(Default)]
pub(super) struct ChatDecoder {
    calls: Vec<PartialCall>,
    /// The field that this server puts reasoning in, and so the only one that it takes back.
    reasoning_field: Option<&'static str>,
    reasoning_details: Vec<Value>,
}

#[derive(Default)]
struct PartialCall {
    index: Option<u64>,
    id: String,
    name: String,
    arguments: String,
    extra_content: Option<Value>,
}

impl Decoder for ChatDecoder {
    fn feed(&mut self, event: &Value, draft: &mut Draft) -> Result<Step, Fault> {
        if event == "[DONE]" {
            return Ok(Step::End);
        }
        let choice = &event["choices"][0];
        let usage = [event, choice, &event["x_groq"]].map(|place| &place["usage"]);
        match usage.into_iter().find(|usage| usage.is_object()) {
            Some(usage) => count(usage, event, draft),
            None if !event["choices"].is_array() => return Ok(Step::Unknown),
            None => {}
        }
        if !choice["error"].is_null() {
            return Err(Fault::reported(choice));
        }
        // A server that ignores `stream` sends the whole `message`.
        let delta = choice.get("delta").unwrap_or(&choice["message"]);
        self.reasoning(delta, draft);
        for part in items(&delta["content"]) {
            items(&part["thinking"])
                .iter()
                .for_each(|inner| draft.thinking(text_of(&inner["text"])));
            draft.text(text_of(&part["text"]));
        }
        draft.text(text_of(&delta["content"]));
        draft.text(text_of(&delta["refusal"]));
        for piece in items(&delta["tool_calls"]) {
            self.call(piece, draft)?;
        }

        draft.stop_reason = match text_of(&choice["finish_reason"]) {
            "" | "null" => return Ok(Step::More),
            "length" | "model_length" | "max_tokens" => StopReason::Length,
            reason @ ("content_filter" | "sensitive") => return Err(Fault::refused(reason)),
            reason @ ("error" | "network_error" | "insufficient_system_resource") => {
                return Err(Fault::Broken(format!("the reply ended with `{reason}`")));
            }
            "model_context_window_exceeded" => return Err(Fault::window_filled()),
            _ => draft.stop_reason,
        };
        Ok(Step::Complete)
    }

    fn finish(&mut self, draft: &mut Draft) {
        let replay = if self.reasoning_details.is_empty() {
            self.reasoning_field.map(|field| Replay::Plain(json!({ "field": field })))
        } else {
            if !draft.blocks.iter().any(|block| matches!(block, Block::Thinking { .. })) {
                draft.blocks.insert(0, Block::thinking(""));
            }
            Some(Replay::Signed(json!({ "reasoning_details": self.reasoning_details })))
        };
        for block in draft.blocks.iter_mut().filter(|block| matches!(block, Block::Thinking { .. }))
        {
            block.replay_mut().clone_from(&replay);
        }
        // Interleaved calls may begin out of order.
        if self.calls.iter().all(|call| call.index.is_some()) {
            self.calls.sort_by_key(|call| call.index);
        }
        let blank = |call: &PartialCall| call.name.is_empty() && call.arguments.is_empty();
        for partial in self.calls.drain(..).filter(|call| !blank(call)) {
            let mut call = ToolCall::parse(partial.id, partial.name, &partial.arguments);
            call.replay =
                partial.extra_content.map(|extra| Replay::Plain(json!({ "extra_content": extra })));
            draft.blocks.push(Block::ToolCall(call));
        }
    }
}

impl ChatDecoder {
    fn reasoning(&mut self, delta: &Value, draft: &mut Draft) {
        // Some servers send the same text in both.
        let fields = ["reasoning_content", "reasoning"];
        if let Some(field) = fields.into_iter().find(|field| !text_of(&delta[field]).is_empty()) {
            self.reasoning_field = Some(field);
            draft.thinking(text_of(&delta[field]));
        }
        for piece in items(&delta["reasoning_details"]).iter().filter(|piece| piece.is_object()) {
            let continues = |last: &&mut Value| {
                last["index"] == piece["index"]
                    && last["type"] == piece["type"]
                    && piece["data"].is_null()
            };
            let Some(last) = self.reasoning_details.last_mut().filter(continues) else {
                self.reasoning_details.push(piece.clone());
                continue;
            };
            for (name, value) in piece.as_object().into_iter().flatten() {
                match (name.as_str(), &mut last[name]) {
                    ("text" | "summary", Value::String(text)) => *text += text_of(value),
                    (_, slot) if !value.is_null() && value != "" => *slot = value.clone(),
                    _ => {}
                }
            }
        }
    }

    fn call(&mut self, piece: &Value, draft: &mut Draft) -> Result<(), Fault> {
        let (index, id) = (piece["index"].as_u64(), text_of(&piece["id"]));
        let name = text_of(&piece["function"]["name"]);
        let arguments = match &piece["function"]["arguments"] {
            Value::Null => String::new(),
            Value::String(text) => text.clone(),
            parsed => parsed.to_string(),
        };
        let position = self.continued(index, id, name, &arguments).unwrap_or_else(|| {
            self.calls.push(PartialCall { index, ..PartialCall::default() });
            self.calls.len() - 1
        });
        if position >= MAX_CALLS {
            let cause = format!("the reply holds over {MAX_CALLS} calls. Check the server.");
            return Err(Fault::Other(FailureKind::Fatal, cause));
        }
        let call = &mut self.calls[position];
        if call.id.is_empty() {
            call.id = id.into();
        }
        // The name comes once, in every piece, or itself in pieces.
        if call.name != name {
            call.name += name;
        }
        call.extra_content = piece.get("extra_content").cloned().or(call.extra_content.take());
        // Some servers open with `{}`, send all the text so far each time, or repeat it at the end.
        let restates = arguments.len() > 1
            && call.arguments.len() > 1
            && arguments.starts_with(&call.arguments);
        if restates && call.arguments.starts_with('{') {
            draft.arguments(&arguments[call.arguments.len()..]);
            call.arguments = arguments;
        } else if !(arguments == "{}" && is_whole(&call.arguments)) {
            if call.arguments == "{}" && !arguments.trim().is_empty() {
                call.arguments.clear();
            }
            draft.arguments(&arguments);
            call.arguments += &arguments;
        }
        Ok(())
    }

    /// The call that a piece belongs to; `None` if it starts one.
    fn continued(
        &self,
        index: Option<u64>,
        id: &str,
        name: &str,
        arguments: &str,
    ) -> Option<usize> {
        let same_index = |call: &PartialCall| index.is_none() || call.index == index;
        let same_id = |call: &PartialCall| !id.is_empty() && call.id == id;
        let last = |fits: &dyn Fn(&PartialCall) -> bool| self.calls.iter().rposition(fits);
        let position =
            last(&|call| same_index(call) && same_id(call)).or_else(|| last(&same_index));
        // A piece with no name starts nothing, whatever its index or id, unless its name comes later.
        let Some(position) = position else {
            let continues = name.is_empty()
                && !arguments.trim_start().starts_with('{')
                && !arguments.is_empty();
            return last(&same_id).filter(|_| name.is_empty()).or(self
                .calls
                .len()
                .checked_sub(1)
                .filter(|_| continues));
        };
        let call = &self.calls[position];
        if name.is_empty() || call.name.is_empty() {
            return Some(position);
        }
        let other_id = !id.is_empty() && !call.id.is_empty() && call.id != id;
        let restated = same_id(call)
            && call.name == name
            && (arguments.is_empty() || arguments == call.arguments);
        let after_whole = is_whole(&call.arguments) && call.arguments != "{}" && !restated;
        let other_tool = call.name != name && !call.arguments.is_empty();
        let bare_repeat =
            id.is_empty() && call.name == name && arguments.is_empty() && index.is_some();
        (!(other_id || other_tool || after_whole && !bare_repeat)).then_some(position)
    }
}

fn is_whole(arguments: &str) -> bool {
    arguments.trim_end().ends_with('}') && serde_json::from_str::<IgnoredAny>(arguments).is_ok()
}

fn count(usage: &Value, event: &Value, draft: &mut Draft) {
    let details = &usage["prompt_tokens_details"];
    let cached = [
        &details["cached_tokens"],
        &usage["prompt_cache_hit_tokens"],
        &usage["cached_tokens"],
        &event["timings"]["cache_n"],
    ];
    draft.count(
        count_of(&usage["prompt_tokens"]),
        count_of(&usage["completion_tokens"]),
        cached.into_iter().find_map(Value::as_u64).unwrap_or(0),
        count_of(&details["cache_write_tokens"]),
    );
    draft.usage.cost.total = usage["cost"].as_f64().unwrap_or(0.0).max(0.0);
}
