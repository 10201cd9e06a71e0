//! `/compact` and `/context`.

use super::{Done, list, say};
use crate::app::App;
use crate::core::{Ending, RewriteReason, Scope};
use crate::model::{Message, estimate};

pub(super) async fn compact(app: &mut App, focus: &str, scope: &Scope) -> Done {
    if app.history.pending_approval().is_some() {
        return Ok(Ending::error("A call waits for approval. Answer it first."));
    }
    if app.history.messages().is_empty() {
        return say("There is nothing to compact yet.");
    }
    let reason =
        RewriteReason::ByHand { focus: Some(focus.to_owned()).filter(|focus| !focus.is_empty()) };
    match app.agent(scope).await?.rewrite_in(scope, &mut app.history, reason).await {
        Ok(true) => say("Compacted. The session log keeps the originals."),
        Ok(false) if scope.is_cancelled() => Ok(Ending::interrupted()),
        Ok(false) => Ok(Ending::error("Not compacted: the history is as it was.")),
        Err(ending) => Ok(ending),
    }
}

pub(super) async fn show(app: &mut App, _: &str, scope: &Scope) -> Done {
    let request = app.agent(scope).await?.request(&app.history);
    let of = |kind: fn(&Message) -> bool| -> u64 {
        request
            .messages
            .iter()
            .filter(|message| kind(message))
            .map(|message| estimate::message(message))
            .sum()
    };
    let briefing = app
        .briefing
        .parts()
        .iter()
        .map(|(topic, text)| (format!("System prompt: {topic}"), estimate::text(text)));
    let rest = [
        ("Tools", estimate::tools(&request)),
        ("Your prompts", of(Message::is_prompt)),
        (
            "Notes and summary",
            of(|message| matches!(message, Message::User(user) if user.synthetic)),
        ),
        ("Replies", of(|message| matches!(message, Message::Assistant(_)))),
        ("Tool results", of(|message| matches!(message, Message::ToolResult(_)))),
    ];
    let rows = briefing
        .chain(rest.map(|(name, tokens)| (name.to_owned(), tokens)))
        .filter(|(_, tokens)| *tokens > 0);
    let (used, window) = (estimate::next_request(&request), app.compactor.window(app.model()));
    say(format!(
        "Context: about {used} of {window} tokens ({}%). Compaction starts at {}.\n{}",
        used.saturating_mul(100) / window.max(1),
        app.compactor.threshold(app.model(), &request),
        list(rows.map(|(name, tokens)| format!("  {name:28} {tokens:>7}")), ""),
    ))
}
