//! The one registry of slash commands, and telling a command from a prompt.

use futures_util::future::BoxFuture;

use super::flags::word;
use super::{App, SetupError, did_you_mean};
use crate::core::{Ending, Scope};
use crate::model::Message;

/// What a front end hands to the app.
pub(crate) enum Input {
    Prompt(Message),
    Command(&'static Command, String),
    /// Go on with unfinished work.
    Resume,
}

type Handler =
    for<'a> fn(&'a mut App, &'a str, &'a Scope) -> BoxFuture<'a, Result<Ending, SetupError>>;

pub(crate) struct Command {
    name: &'static str,
    arguments: &'static str,
    summary: &'static str,
    pub(super) run: Handler,
}

static COMMANDS: &[Command] = &[
    Command {
        name: "help",
        arguments: "",
        summary: "List the commands",
        run: |_, _, _| answer(help()),
    },
    Command {
        name: "model",
        arguments: "[PROVIDER/ID]",
        summary: "Show or change the model",
        run: |app, name, scope| Box::pin(model(app, name, scope)),
    },
    Command {
        name: "thinking",
        arguments: "[LEVEL]",
        summary: "Show or set how hard the model reasons",
        run: |app, level, _| Box::pin(thinking(app, level)),
    },
    Command {
        name: "permissions",
        arguments: "[MODE]",
        summary: "Show the mode and rules, or change the mode",
        run: |app, mode, _| Box::pin(permissions(app, mode)),
    },
    Command {
        name: "jobs",
        arguments: "",
        summary: "List the background jobs",
        run: |app, _, _| answer(or_else(app.shell.jobs(), "No background jobs.")),
    },
    Command { name: "exit", arguments: "", summary: "Quit", run: |_, _, _| answer(String::new()) },
];

impl Input {
    /// A command's first word is `/name` with no second slash, so a path is a prompt.
    pub(crate) fn parse(text: &str) -> Result<Self, SetupError> {
        let trimmed = text.trim();
        let (first, arguments) = trimmed.split_once(char::is_whitespace).unwrap_or((trimmed, ""));
        let Some(name) =
            first.strip_prefix('/').filter(|name| !name.is_empty() && !name.contains('/'))
        else {
            return Ok(Self::Prompt(Message::user(text)));
        };
        let command = COMMANDS.iter().find(|command| command.name.eq_ignore_ascii_case(name));
        command.map(|command| Self::Command(command, arguments.trim().into())).ok_or_else(|| {
            let hint = did_you_mean(name, COMMANDS.iter().map(|command| command.name));
            SetupError::new(format!("Unknown command /{name}.{hint} /help lists the commands."))
        })
    }

    pub(crate) fn is_exit(&self) -> bool {
        matches!(self, Self::Command(command, _) if command.name == "exit")
    }
}

fn answer(text: String) -> BoxFuture<'static, Result<Ending, SetupError>> {
    Box::pin(async { Ok(Ending::answered(text)) })
}

async fn model(app: &mut App, name: &str, scope: &Scope) -> Result<Ending, SetupError> {
    if !name.is_empty() {
        let was_small = app.model().small;
        app.provider = app.models.connect(name)?;
        if app.model().small != was_small {
            app.system = app.system_prompt()?;
        }
        if let Some(warning) = app.unknown_price() {
            scope.warn(warning).await;
        }
    }
    Ok(Ending::answered(format!("Model: {}", app.model().name())))
}

async fn thinking(app: &mut App, level: &str) -> Result<Ending, SetupError> {
    if !level.is_empty() {
        app.flags.thinking =
            Some(word(level).map_err(|error| SetupError::new(format!("/thinking: {error}.")))?);
    }
    let level =
        app.flags.thinking.or(app.config.thinking).map(|level| format!("{level:?}").to_lowercase());
    Ok(Ending::answered(format!(
        "Thinking: {}",
        level.as_deref().unwrap_or("as the model chooses")
    )))
}

async fn permissions(app: &mut App, mode: &str) -> Result<Ending, SetupError> {
    if !mode.is_empty() {
        let mode =
            word(mode).map_err(|error| SetupError::new(format!("/permissions: {error}.")))?;
        app.policy.set_mode(mode);
    }
    let rules = app
        .policy
        .rules()
        .into_iter()
        .map(|(verdict, rule)| format!("{verdict:?}: {rule}"))
        .collect();
    Ok(Ending::answered(format!("Mode: {}\n{}", app.policy.mode(), or_else(rules, "No rules."))))
}

fn or_else(lines: Vec<String>, none: &str) -> String {
    if lines.is_empty() { none.into() } else { lines.join("\n") }
}

fn help() -> String {
    let usage = |command: &Command| format!("/{} {}", command.name, command.arguments);
    let width = COMMANDS.iter().map(|command| usage(command).len()).max().unwrap_or_default();
    let lines =
        COMMANDS.iter().map(|command| format!("{:width$}  {}", usage(command), command.summary));
    lines.collect::<Vec<_>>().join("\n")
}
