//! Which tools a run offers.

use agent_tools::{AnyTool, Bash, Edit, Find, Grep, Job, Ls, Read, Write};

use super::knowledge::memory::Remember;
use super::{App, SetupError, did_you_mean};
use crate::flow::{AskUser, Todo};

/// In the order in which they are offered, whatever the order of `--tools`, to keep caches warm.
pub(super) const NAMES: [&str; 19] = [
    "read",
    "write",
    "edit",
    "ls",
    "grep",
    "find",
    "bash",
    "job",
    "todo",
    "subagent",
    "ask_user",
    "remember",
    "calculate",
    "get_date",
    "read_doc",
    "write_report",
    "web_search",
    "web_fetch",
    "send_notify",
];
const ASSISTANT_GROUP: &str = "assistant";
pub(super) const ASSISTANT: &[&str] = NAMES.split_at(12).1;
/// A small model is offered only the file tools, unless more is asked for by name.
const FOR_SMALL_MODELS: usize = 4;
const BY_DEFAULT: usize = 10;

impl App {
    pub(super) fn tool_selection(&self) -> &[String] {
        self.flags.tools.as_deref().or(self.config.tools.as_deref()).unwrap_or_default()
    }

    /// The chosen tools that have the settings they need.
    pub(super) fn tool_names(&self) -> Result<Vec<&'static str>, SetupError> {
        let mut names = self.chosen_tools()?;
        names.retain(|name| self.assistant.lack(name).is_none());
        Ok(names)
    }

    /// The names that `--tools` or the config choose.
    pub(super) fn chosen_tools(&self) -> Result<Vec<&'static str>, SetupError> {
        let selection = self.tool_selection();
        let replaces = selection.iter().any(|item| !item.trim().starts_with(['+', '-']));
        let defaults = if self.model().small { FOR_SMALL_MODELS } else { BY_DEFAULT };
        let mut chosen = NAMES[..if replaces { 0 } else { defaults }].to_vec();
        for item in
            selection.iter().map(|item| item.trim()).filter(|item| !["", "none"].contains(item))
        {
            let names = named(item.trim_start_matches(['+', '-']))?;
            chosen.retain(|other| !names.contains(other));
            if !item.starts_with('-') {
                chosen.extend(names);
            }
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
        let all = all.into_iter().chain(self.assistant.tools());
        Ok(all.filter(|tool| names.contains(&tool.name())).collect())
    }
}

/// The tool or the group of tools that `given` names.
pub(super) fn named(given: &str) -> Result<Vec<&'static str>, SetupError> {
    if given.eq_ignore_ascii_case(ASSISTANT_GROUP) {
        return Ok(ASSISTANT.to_vec());
    }
    let name = NAMES.into_iter().find(|name| name.eq_ignore_ascii_case(given));
    name.map(|name| vec![name]).ok_or_else(|| {
        let hint = did_you_mean(given, NAMES.into_iter().chain([ASSISTANT_GROUP]));
        SetupError::new(format!(
            "Unknown tool `{given}`.{hint} The tools are: {}; `{ASSISTANT_GROUP}` stands for \
             the last {}.",
            NAMES.join(", "),
            ASSISTANT.len()
        ))
    })
}
