//! The system prompt. It is sent with every request, so each line must earn its place.

use agent_tools::Workspace;

use super::Flags;
use crate::model::ModelInfo;

const CONDUCT: &str = "\
You are a coding agent working in the user's project through tools.

- Read a file before you edit it, and follow the project's conventions.
- Make the smallest change that does the job, then run the tests.
- Never commit, or discard anyone's work, unless you are asked to.
- Make independent calls together in one reply.
- Report truthfully and briefly: what you did, what failed and what you did not check.";

pub(super) fn build(flags: &Flags, workspace: &Workspace, model: &ModelInfo) -> String {
    let base = match &flags.system_prompt {
        Some(own) => own.clone(),
        // A small model's provider has words of its own, and more would crowd them out.
        None if model.small => String::new(),
        None => format!(
            "{CONDUCT}\n\nWorking directory: {}\nSystem: {}\nDate: {}",
            workspace.cwd().display(),
            std::env::consts::OS,
            jiff::ZonedDateTime::now().date(),
        ),
    };
    let parts = std::iter::once(&base).chain(&flags.append_system_prompt);
    parts.filter(|part| !part.is_empty()).cloned().collect::<Vec<_>>().join("\n\n")
}
