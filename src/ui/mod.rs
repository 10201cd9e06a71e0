//! The front ends. They send inputs and draw events; none has logic that another needs.

mod doctor;
mod eval;
mod manual;
mod mcp;
pub(crate) mod print;
mod progress;
mod report;
mod serve;
mod session_list;
mod signals;
mod stdin;
mod subcommands;
mod text;
mod trace;
mod trust_prompt;
pub(crate) mod tui;
mod wording;

use std::io::{self, Write};

pub(crate) use self::manual::Manual;
pub(crate) use self::session_list::pick_session;
pub(crate) use self::signals::Signals;
pub(crate) use self::subcommands::Subcommand;
pub(crate) use self::trust_prompt::ask_to_trust;
use crate::app::SetupError;
use crate::app::log_file::{self, Level};
use crate::core::{Outcome, Severity};

/// Why a front end could not do its work.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error(transparent)]
    Setup(#[from] SetupError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Failure {
    /// Tells the user, and gives the exit status.
    pub(crate) fn report(&self) -> u8 {
        // The reader has all that it wants, as with `| head`.
        if matches!(self, Self::Io(error) if error.kind() == io::ErrorKind::BrokenPipe) {
            return 0;
        }
        log_file::write(
            Level::Error,
            "error",
            || serde_json::json!({ "message": self.to_string() }),
        );
        tell(&format!("error: {self}"));
        if matches!(self, Self::Setup(_)) { 2 } else { 1 }
    }
}

/// Ends the log file, if there is one.
pub(crate) fn close_log(status: u8) {
    if let Some(warning) = log_file::close(status) {
        notice(Severity::Warning, &warning);
    }
}

fn exit_status(outcome: Outcome) -> u8 {
    match outcome {
        Outcome::Answered => 0,
        Outcome::Error => 1,
        Outcome::Limit => 3,
        Outcome::Paused => 4,
        Outcome::Interrupted => 130,
    }
}

/// A line on stderr. With stderr closed there is nobody to tell.
fn tell(line: &str) {
    let _ = io::stderr().write_all(format!("{}\n", text::printable(line)).as_bytes());
}

fn notice(severity: Severity, message: &str) {
    tell(&format!("{}{message}", if severity == Severity::Warning { "warning: " } else { "" }));
}

fn tell_notices(notices: &[(Severity, String)]) {
    notices.iter().for_each(|(severity, message)| notice(*severity, message));
}
