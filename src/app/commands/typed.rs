//! What only a person at the keyboard gets: `!` commands, and the list that completes `/`.

use std::time::{Duration, Instant};

use agent_tools::{Confinement, Content, ToolContext, ToolOutput};
use serde_json::json;
use tokio::sync::mpsc;

use super::{COMMANDS, Command, Done, Input, say};
use crate::app::{App, Knowledge, SetupError};
use crate::core::{Ending, EventKind, Scope, saving_failed};
use crate::model::Message;

/// Tells the events of a `!` command from those of the model's.
pub(crate) const USER_COMMAND_LABEL: &str = "!";
/// The person can stop it sooner.
const TIMEOUT: Duration = Duration::from_secs(3_600);

static SHELL: Command = Command {
    usage: "! COMMAND",
    summary: "Run a command and share its output",
    run: |app, command, scope| Box::pin(shell(app, command, scope)),
};

impl Input {
    /// As [`Self::parse`], with `!`. Piped text must never come here: it would run unsandboxed.
    pub(crate) fn typed(text: &str, knowledge: &Knowledge) -> Result<Self, SetupError> {
        match text.strip_prefix('!').map(str::trim).filter(|command| !command.is_empty()) {
            Some(command) => Ok(Self::Command(&SHELL, command.into())),
            None => Self::parse(text, knowledge),
        }
    }
}

/// Each command's usage and summary.
pub(crate) fn command_list(knowledge: &Knowledge) -> Vec<(String, String)> {
    let built_in = COMMANDS.iter().map(|it| (format!("/{}", it.usage), it.summary.to_owned()));
    let custom = knowledge.commands().into_iter();
    built_in
        .chain(custom.map(|(name, file)| (format!("/{name}"), knowledge.describe_command(&file))))
        .collect()
}

async fn shell(app: &mut App, command: &str, scope: &Scope) -> Done {
    // Nothing may come between a call and its result.
    if !app.history.open_calls().is_empty() {
        return Ok(Ending::error("A call is unfinished. Send a prompt first."));
    }
    let (id, name) = (format!("user_{:08x}", fastrand::u32(..)), String::from("bash"));
    let start = EventKind::ToolExecutionStart {
        tool_call_id: id.clone(),
        tool_name: name.clone(),
        label: USER_COMMAND_LABEL.into(),
        args: json!({ "command": command }),
    };
    scope.emit(start).await;
    let started = Instant::now();
    let result = run(app, command, &id, scope).await;
    let output = Content::join_text(&result.content);
    let end = EventKind::ToolExecutionEnd {
        tool_call_id: id,
        tool_name: name,
        is_error: result.is_error,
        result,
        duration_ms: started.elapsed().as_millis() as u64,
    };
    scope.emit(end).await;
    let note = Message::note(format!("The user ran a command:\n$ {command}\n{output}"));
    match app.history.record(note.into()).await {
        Err(error) => Ok(saving_failed(error)),
        Ok(()) if scope.is_cancelled() => Ok(Ending::interrupted()),
        Ok(()) => say(""),
    }
}

/// The user's own command is no more confined than in their shell.
async fn run(app: &App, command: &str, id: &str, scope: &Scope) -> ToolOutput {
    let (mut context, (sender, mut updates)) = (ToolContext::default(), mpsc::channel(1));
    (context.grant.confinement, context.updates) = (Confinement::Unsandboxed, Some(sender));
    let relay = async {
        while let Some(Some(partial_result)) = scope.unless_cancelled(updates.recv()).await {
            let (tool_call_id, tool_name) = (id.into(), "bash".into());
            scope
                .emit(EventKind::ToolExecutionUpdate { tool_call_id, tool_name, partial_result })
                .await;
        }
        updates.close();
        context.cancel.cancel();
        std::future::pending().await
    };
    tokio::select! {
        result = app.shell.run(command, TIMEOUT, &context) => result,
        never = relay => never,
    }
}
