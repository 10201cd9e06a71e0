//! What the model is told besides the conversation. The system prompt is fixed when a session
//! begins; whatever changes later is appended as a note, so that requests only grow at their end.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::App;
use super::knowledge::instructions::Subfolders;
use crate::core::Mode;
use crate::model::Message;

/// It is sent with every request, so each line must earn its place.
const CONDUCT: &str = "\
You are a coding agent working in the user's project through tools.

- Read a file before you edit it, and follow the project's conventions.
- Make the smallest change that does the job, then run the tests.
- Never commit, or discard anyone's work, unless you are asked to.
- Make independent calls together in one reply.
- Report truthfully and briefly: what you did, what failed and what you did not check.";

const ROLE: &str = "role";
const MODE: &str = "mode";
const APPENDED: &str = "appended";

/// A text for each topic, in order.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Briefing(Vec<(String, String)>);

impl Briefing {
    pub(super) fn text(&self) -> String {
        self.0
            .iter()
            .map(|(_, text)| text.as_str())
            .filter(|text| !text.is_empty())
            .collect::<Vec<_>>()
            .join("\n\n")
    }

    /// All but the main agent's role, for an agent that has another.
    pub(super) fn surroundings(mut self) -> String {
        self.0.retain(|(topic, _)| topic != ROLE);
        self.text()
    }

    pub(super) fn parts(&self) -> &[(String, String)] {
        &self.0
    }

    fn get(&self, topic: &str) -> &str {
        self.0.iter().find(|(name, _)| name == topic).map_or("", |(_, text)| text)
    }
}

impl App {
    /// All that there is to tell, as things stand now.
    pub(super) fn current_briefing(&self, warnings: &mut Vec<String>) -> Briefing {
        // A small model's provider has words of its own, and more would crowd them out.
        let standard = self.flags.system_prompt.is_none() && !self.model().small;
        let if_standard = |text: String| if standard { text } else { String::new() };
        let (cwd, today) = (self.workspace.cwd().display(), jiff::ZonedDateTime::now().date());
        let parts = [
            (ROLE, self.flags.system_prompt.clone().unwrap_or_else(|| if_standard(CONDUCT.into()))),
            (
                "place",
                if_standard(format!(
                    "Working directory: {cwd}\nSystem: {}\nDate: {today}",
                    std::env::consts::OS
                )),
            ),
            (MODE, if_standard(limits(self.policy.mode()).into())),
            ("assistant", if_standard(self.assistant_rules().into())),
            ("instructions", self.knowledge.instructions(warnings)),
            (
                "skills",
                if self.model().small { String::new() } else { self.knowledge.skills(warnings) },
            ),
            ("memory", self.knowledge.memory(warnings)),
            (APPENDED, self.flags.append_system_prompt.join("\n\n")),
        ];
        Briefing(parts.into_iter().map(|(topic, text)| (topic.into(), text)).collect())
    }

    /// Takes `now` as the system prompt if nothing has been said yet, or the user asked for another.
    pub(super) fn adopt_briefing(&mut self, now: &Briefing) {
        let replaced =
            [ROLE, APPENDED].iter().any(|topic| self.briefing.get(topic) != now.get(topic));
        if replaced || self.history.messages().is_empty() {
            self.briefing = now.clone();
        }
    }

    /// The hook that tells the model where `now`, the mode or a subfolder's instructions differ
    /// from what it was last told.
    pub(super) fn reminder(
        &self,
        now: Briefing,
        subfolders: Subfolders,
    ) -> impl Fn(&[Arc<Message>]) -> Vec<Message> + Send + Sync + use<> {
        let (system, policy) = (self.briefing.clone(), self.policy.clone());
        move |history| {
            let last_note = |topic: &str| {
                history
                    .iter()
                    .rfind(|message| message.topic() == Some(topic))
                    .map(|note| note.text())
            };
            let changed = now.0.iter().filter_map(|(topic, text)| {
                // The mode can change in the middle of a run.
                let text =
                    if topic == MODE && !text.is_empty() { limits(policy.mode()) } else { text };
                let note = match text {
                    "" => format!("What you were told under \"{topic}\" no longer holds."),
                    _ => format!("This replaces what you were told under \"{topic}\":\n{text}"),
                };
                let known = last_note(topic).map_or(system.get(topic) == text, |last| last == note);
                (!known).then(|| Message::standing_note(topic, note))
            });
            let is_new = |note: &Message| note.topic().and_then(last_note) != Some(note.text());
            changed.chain(subfolders.take_notes().into_iter().filter(is_new)).collect()
        }
    }
}

/// What a mode means for the model.
fn limits(mode: Mode) -> &'static str {
    match mode {
        Mode::ReadOnly => {
            "Read-only mode: you cannot change files. Commands run in a sandbox with a read-only \
             project and no network."
        }
        Mode::Ask => {
            "The user approves each write and command. Commands run in a sandbox: only the project \
             and the temp folder are writable, and there is no network."
        }
        Mode::Auto => {
            "Commands run in a sandbox: only the project and the temp folder are writable, and \
             there is no network."
        }
        Mode::FullAccess => "Commands run with no sandbox, so take care.",
    }
}
