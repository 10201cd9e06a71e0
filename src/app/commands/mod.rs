//! The one registry of slash commands, and telling a command from a prompt.

mod context;
mod everyday;
pub(super) mod flows;
mod session;
mod settings;
pub(super) mod typed;
mod undo;

use futures_util::future::BoxFuture;

use super::knowledge::memory::About;
use super::{App, Knowledge, SetupError, did_you_mean};
use crate::core::{Answer, Ending, Scope};
use crate::model::Message;

/// What a front end hands to the app.
pub(crate) enum Input {
    Prompt(Message),
    Command(&'static Command, String),
    /// Go on with unfinished work, perhaps with the answer to the approval that it waits for.
    Resume(Option<Answer>),
}

type Done = Result<Ending, SetupError>;
type Handler = for<'a> fn(&'a mut App, &'a str, &'a Scope) -> BoxFuture<'a, Done>;

pub(crate) struct Command {
    /// The name, and then its arguments.
    usage: &'static str,
    summary: &'static str,
    pub(super) run: Handler,
}

/// Each row is a usage, a summary and an `async fn(&mut App, &str, &Scope) -> Done`.
macro_rules! commands {
    ($($usage:literal, $summary:literal, $handler:path;)*) => {
        &[$(Command {
            usage: $usage,
            summary: $summary,
            run: |app, arguments, scope| Box::pin($handler(app, arguments, scope)),
        }),*]
    };
}

static COMMANDS: &[Command] = commands! {
    "help", "List the commands", help;
    "plan TASK", "Explore, agree on a plan, then carry it out", flows::plan;
    "team NAME TOPIC", "Hand work to a team of agents; alone, list the teams", flows::team;
    "model [PROVIDER/ID]", "Show or change the model", settings::model;
    "thinking [LEVEL]", "Show or set how hard the model reasons", settings::thinking;
    "permissions [MODE]", "Show the mode and rules, or change the mode", settings::permissions;
    "new", "Start a new session", session::new;
    "clear", "Start a new session on a clean screen", session::new;
    "resume [ID]", "List this folder's sessions, or go on with one", session::resume;
    "fork", "Go on in a copy of this session", session::fork;
    "rewind [N] [WHAT]", "Go back to before prompt N: conversation, files or both", session::rewind;
    "undo [skip|force]", "Take back what the last prompt changed in files", undo::undo;
    "redo [skip|force]", "Reverse the last undo", undo::redo;
    "diff", "Show what the agent has changed in this session", undo::diff;
    "export [FILE]", "Save the conversation as Markdown", session::export;
    "compact [FOCUS]", "Summarize the conversation to free room", context::compact;
    "context", "Show what fills the context window", context::show;
    "review [WHAT]", "Review the uncommitted changes, or WHAT", everyday::review;
    "copy", "Copy the last answer", everyday::copy;
    "status", "Show the model, session, usage and tools", everyday::status;
    "init", "Draft an AGENTS.md for this project", init;
    "remember [--user] NOTE", "Keep a note for later sessions", remember;
    "mcp [restart NAME]", "Show the MCP servers and their tools", super::mcp::command;
    "jobs", "List the background jobs", jobs;
    "exit", "Quit", exit;
};

impl Command {
    pub(crate) fn name(&self) -> &'static str {
        self.usage.split(' ').next().unwrap_or_default()
    }
}

impl Input {
    /// A command's first word is `/name` with no second slash, so a path is a prompt.
    pub(crate) fn parse(text: &str, knowledge: &Knowledge) -> Result<Self, SetupError> {
        let trimmed = text.trim();
        let (first, arguments) = trimmed.split_once(char::is_whitespace).unwrap_or((trimmed, ""));
        let Some(name) =
            first.strip_prefix('/').filter(|name| !name.is_empty() && !name.contains('/'))
        else {
            return Ok(Self::Prompt(Message::user(text)));
        };
        let name = name.to_lowercase();
        if let Some(command) = COMMANDS.iter().find(|command| command.name() == name) {
            return Ok(Self::Command(command, arguments.trim().into()));
        }
        let custom = knowledge.commands();
        let file = custom.get(&name).ok_or_else(|| {
            let hint = did_you_mean(
                &name,
                COMMANDS
                    .iter()
                    .map(|command| command.name())
                    .chain(custom.keys().map(String::as_str)),
            );
            SetupError::new(format!("Unknown command /{name}.{hint} /help lists the commands."))
        })?;
        Ok(Self::Prompt(Message::user(
            knowledge.expand_command(file, arguments.trim()).map_err(SetupError)?,
        )))
    }

    /// Whether piped text belongs at its end.
    pub(crate) fn takes_text(&self) -> bool {
        !matches!(self, Self::Command(command, _) if !["plan", "team"].contains(&command.name()))
    }

    pub(crate) fn is_exit(&self) -> bool {
        matches!(self, Self::Command(command, _) if command.name() == "exit")
    }
}

fn say(text: impl Into<String>) -> Done {
    Ok(Ending::answered(text))
}

/// `lines`, or `none` if there are none.
fn list(lines: impl IntoIterator<Item = String>, none: &str) -> String {
    Some(lines.into_iter().collect::<Vec<_>>().join("\n"))
        .filter(|text| !text.is_empty())
        .unwrap_or(none.into())
}

async fn help(app: &mut App, _: &str, _: &Scope) -> Done {
    let built_in =
        COMMANDS.iter().map(|command| (command.usage.to_owned(), command.summary.to_owned()));
    let custom = app
        .knowledge
        .commands()
        .into_iter()
        .map(|(name, file)| (name, app.knowledge.describe_command(&file)));
    say(list(built_in.chain(custom).map(|(usage, summary)| format!("/{usage:22}  {summary}")), ""))
}

async fn init(app: &mut App, wishes: &str, scope: &Scope) -> Done {
    let prompt = "Look through this project, then write an AGENTS.md at its root for coding \
                  agents: how to build, test and lint it, how it is laid out, and the conventions \
                  that the code does not make obvious. Include only what you have checked, in \
                  under 60 lines. If there is one already, improve it and keep what is still true.";
    app.converse(Some(Message::user(format!("{prompt} {wishes}").trim_end())), scope).await
}

async fn remember(app: &mut App, arguments: &str, _: &Scope) -> Done {
    let (about, note) = arguments
        .strip_prefix("--user")
        .map_or((About::Project, arguments), |note| (About::User, note));
    if note.trim().is_empty() {
        let [project, user] =
            [About::Project, About::User].map(|about| app.knowledge.memory_file(about));
        return say(format!(
            "Notes on this project: {}\nNotes on you: {}",
            project.display(),
            user.display()
        ));
    }
    Ok(app.knowledge.remember(note, about).map_or_else(Ending::error, Ending::answered))
}

async fn jobs(app: &mut App, _: &str, _: &Scope) -> Done {
    say(list(app.shell.jobs(), "No background jobs."))
}

/// A front end that stays open acts on this itself.
async fn exit(_: &mut App, _: &str, _: &Scope) -> Done {
    say("")
}
