//! Reads a Chat Completions stream.

use serde_json::{Value, json};

use super::calls::Calls;
use crate::model::wire::{Decoder, Draft, Fault, Step, count_of, items, text_of};
use crate::model::{Block, Replay, StopReason};

#[derive(Default)]
pub(super) struct ChatDecoder {
    calls: Calls,
    /// The field that this server puts reasoning in, and so the only one that it takes back.
    reasoning_field: Option<&'static str>,
    reasoning_details: Vec<Value>,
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
            self.calls.add(piece, draft)?;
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
        self.calls.finish(draft);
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
