//! Which tools a run offers.

use agent_tools::{AnyTool, Bash, Edit, Find, Grep, Job, Ls, Read, Write};

use super::knowledge::memory::Remember;
use super::{App, SetupError, did_you_mean};
use crate::flow::{AskUser, Todo};

/// In the order in which they are offered, whatever the order of `--tools`, to keep caches warm.
pub(super) const NAMES: [&str; 12] = [
    "read", "write", "edit", "ls", "grep", "find", "bash", "job", "todo", "subagent", "ask_user",
    "remember",
];
/// A small model is offered only the file tools, unless more is asked for by name.
const FOR_SMALL_MODELS: usize = 4;
const BY_DEFAULT: usize = 10;

impl App {
    /// The names that `--tools` or the config choose.
    pub(super) fn tool_names(&self) -> Result<Vec<&'static str>, SetupError> {
        let selection =
            self.flags.tools.as_deref().or(self.config.tools.as_deref()).unwrap_or_default();
        let replaces = selection.iter().any(|item| !item.trim().starts_with(['+', '-']));
        let defaults = if self.model().small { FOR_SMALL_MODELS } else { BY_DEFAULT };
        let mut chosen = NAMES[..if replaces { 0 } else { defaults }].to_vec();
        for item in
            selection.iter().map(|item| item.trim()).filter(|item| !["", "none"].contains(item))
        {
            let given = item.trim_start_matches(['+', '-']);
            let name = NAMES.into_iter().find(|name| name.eq_ignore_ascii_case(given)).ok_or_else(
                || {
                    let hint = did_you_mean(given, NAMES);
                    SetupError::new(format!(
                        "Unknown tool `{given}`.{hint} The tools are: {}.",
                        NAMES.join(", ")
                    ))
                },
            )?;
            chosen.retain(|other| *other != name);
            chosen.extend((!item.starts_with('-')).then_some(name));
        }
        chosen.retain(|name| self.attended || *name != "ask_user");
        Ok(NAMES.into_iter().filter(|name| chosen.contains(name)).collect())
    }

    /// The chosen tools but for `subagent`, which is made from the agent that has these.
    pub(super) fn tools(&self) -> Result<Vec<AnyTool>, SetupError> {
        let (workspace, names) = (&self.workspace, self.tool_names()?);
        let all: [AnyTool; _] = [
            Read::new(workspace).into(),
            Write::new(workspace).into(),
            Edit::new(workspace).into(),
            Ls::new(workspace).into(),
            Grep::new(workspace).into(),
            Find::new(workspace).into(),
            Bash::new(&self.shell).into(),
            Job::new(&self.shell).into(),
            Todo::default().into(),
            AskUser.into(),
            Remember(self.knowledge.clone()).into(),
        ];
        Ok(all.into_iter().filter(|tool| names.contains(&tool.name())).collect())
    }
}
