//! `/review`, `/copy` and `/status`.

use super::{Done, list, say};
use crate::app::App;
use crate::core::{Ending, Scope};
use crate::model::Message;

pub(super) async fn review(app: &mut App, what: &str, scope: &Scope) -> Done {
    let uncommitted = "the uncommitted changes, new files included (with none, the last commit)";
    let prompt = format!(
        "Review {}. Read the code around them, and change nothing. Report bugs, security faults \
         and missing tests, the worst first, each with its file, line and a way to trigger it. \
         Leave out matters of taste, and say so if you find nothing.",
        if what.is_empty() { uncommitted } else { what }
    );
    let prompt = app.with_attachments(Message::user(prompt), scope).await;
    app.converse(Some(prompt), scope).await
}

/// Gives the last answer. A front end with a clipboard puts it there.
pub(super) async fn copy(app: &mut App, _: &str, _: &Scope) -> Done {
    let replies = app.history.messages().iter().rev().filter_map(|message| match &**message {
        Message::Assistant(reply) => Some(reply.text()),
        _ => None,
    });
    let last = replies.into_iter().find(|text| !text.trim().is_empty());
    Ok(last.map_or_else(|| Ending::error("There is no answer to copy yet."), Ending::answered))
}

pub(super) async fn status(app: &mut App, _: &str, _: &Scope) -> Done {
    let (overview, usage) = (app.overview(), app.usage);
    let stored = if app.session.is_stored() { "" } else { " (not stored)" };
    let sandbox = app.shell.no_sandbox().map(|why| format!("none: {why}"));
    let rows = [
        ("Version", env!("CARGO_PKG_VERSION").into()),
        ("Model", overview.model),
        ("Mode", overview.mode.to_string()),
        ("Sandbox", sandbox.unwrap_or("available".into())),
        ("Folder", overview.folder.display().to_string()),
        ("Branch", overview.branch.unwrap_or_default()),
        ("Session", format!("{}{stored}", app.session.id())),
        ("Context", format!("{} of {} tokens", app.context_used(), overview.window)),
        ("Used", format!("{} in, {} out, ${:.4}", usage.prompt(), usage.output, usage.cost.total)),
        ("Tools", app.tool_names()?.join(", ")),
        ("Config", app.paths.config_file().display().to_string()),
    ];
    let unset = app
        .missing_tool_settings()
        .into_iter()
        .map(|(tool, advice)| ("To set", format!("for `{tool}`, {advice}")));
    let rows = rows.into_iter().chain(unset).filter(|(_, value)| !value.is_empty());
    say(list(rows.map(|(name, value)| format!("{name:9}{value}")), ""))
}
