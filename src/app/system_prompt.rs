//! The system prompt. It is sent with every request, so each line must earn its place.

use super::{App, SetupError};
use crate::core::Mode;

const CONDUCT: &str = "\
You are a coding agent working in the user's project through tools.

- Read a file before you edit it, and follow the project's conventions.
- Make the smallest change that does the job, then run the tests.
- Never commit, or discard anyone's work, unless you are asked to.
- Make independent calls together in one reply.
- Report truthfully and briefly: what you did, what failed and what you did not check.";

impl App {
    pub(super) fn system_prompt(&self) -> Result<String, SetupError> {
        let base = match &self.flags.system_prompt {
            Some(own) => own.clone(),
            // A small model's provider has words of its own, and more would crowd them out.
            None if self.model().small => String::new(),
            None => format!(
                "{CONDUCT}\n\nWorking directory: {}\nSystem: {}\nDate: {}\n{}",
                self.workspace.cwd().display(),
                std::env::consts::OS,
                jiff::ZonedDateTime::now().date(),
                limits(self.policy.mode()),
            ),
        };
        let parts = std::iter::once(&base).chain(&self.flags.append_system_prompt);
        Ok(parts.filter(|part| !part.is_empty()).cloned().collect::<Vec<_>>().join("\n\n"))
    }
}

/// What a mode means for the model.
pub(super) fn limits(mode: Mode) -> &'static str {
    match mode {
        Mode::ReadOnly => {
            "Read-only mode: you cannot change files. Commands run in a sandbox with a read-only project and no network."
        }
        Mode::Ask => {
            "The user approves each write and command. Commands run in a sandbox: only the project and the temp folder are writable, and there is no network."
        }
        Mode::Auto => {
            "Commands run in a sandbox: only the project and the temp folder are writable, and there is no network."
        }
        Mode::FullAccess => "Commands run with no sandbox, so take care.",
    }
}
