//! Lends the app to a run, and takes it back.

use std::io;

use super::state::{Asked, Dialog, Item, Tone};
use super::{Tui, external, terminal};
use crate::app::{Input, attachments};
use crate::core::{EventKind, Outcome};
use crate::model::Message;
use crate::ui::wording;

impl Tui {
    pub(super) fn start(&mut self, input: Input) {
        let Some(app) = self.app.take() else { return };
        self.command =
            if let Input::Command(command, _) = &input { Some(command.name()) } else { None };
        self.state.begin(self.command.is_some());
        // Taking a control tells the run that its questions will be answered.
        self.run.insert(app.submit(input)).control();
    }

    /// After the run's last event.
    pub(super) async fn collect(&mut self) -> io::Result<()> {
        let Some(run) = self.run.take() else { return Ok(()) };
        let control = run.control();
        let finished = run.finish().await;
        let (app, mut ending) = (finished.state, finished.ending);
        let outcome = ending.outcome;
        let done = self.command.filter(|_| outcome == Outcome::Answered);

        self.state.settle();
        if done == Some("clear") {
            self.clear_screen()?;
            self.state.finished.push(Item::Banner);
        }
        match done {
            Some("new" | "clear" | "resume") => {
                (self.state.total, self.state.worked) = Default::default();
                self.state.recap(app.history().messages());
                self.state.context = app.context_used();
            }
            Some("rewind") => self.state.context = app.context_used(),
            Some("copy") => {
                terminal::copy(&ending.text)?;
                let lines = wording::count(ending.text.lines().count(), "line");
                let said = format!("Sent the last answer to the clipboard: {lines}.");
                tokio::spawn(external::copy(std::mem::replace(&mut ending.text, said)));
            }
            _ => {}
        }
        // What a `!` command has printed is in a note, of which no event tells.
        if self.command == Some("!") && outcome != Outcome::Error {
            self.state
                .transcript
                .extend(app.history().messages().last().map(|note| (None, note.clone())));
        }
        self.state.conclude(ending);
        if let Some(prompt) = self.rewound_prompt.take().filter(|_| done.is_some()) {
            self.state.draft.set(&prompt);
        }
        let paused = done == Some("resume") && app.history().pending_approval().is_some();
        self.state.overview = app.overview();
        (self.knowledge, self.policy, self.attacher) =
            (app.knowledge().clone(), app.policy().clone(), app.attacher());
        self.app = Some(app);

        let queued = control.take_queued();
        if outcome == Outcome::Answered {
            self.send_on(queued).await;
        } else {
            self.state.give_back(&queued);
        }
        if self.run.is_none() {
            if outcome == Outcome::Limit {
                self.state.dialog = Some(Dialog::new(Asked::GoOn));
            } else if paused {
                self.start(Input::Resume(None));
            }
            self.alert("agent has finished")?;
        }
        Ok(())
    }

    /// Sends what came just as the run ended, then what has waited for that.
    async fn send_on(&mut self, queued: Vec<Message>) {
        // These are not parsed again: a command file's text may begin with `!`.
        for message in queued {
            match &self.run {
                Some(run) => _ = run.control().follow_up(message),
                None => self.start(Input::Prompt(Message::user(attachments::typed(&message)))),
            }
        }
        while self.run.is_none()
            && let Some(text) = self.state.waiting.pop_front()
        {
            self.dispatch(text, false).await;
        }
    }

    /// A run that is still going must stop its command and record its results.
    pub(super) async fn finish(&mut self) {
        let Some(mut run) = self.run.take() else { return };
        run.control().cancel();
        while let Some(event) = run.next().await {
            if !matches!(event.kind, EventKind::ApprovalRequest(_)) {
                self.state.apply(event);
            }
        }
        self.app = Some(run.finish().await.state);
        self.state.settle();
        self.state.say(Tone::Warning, "Interrupted.");
    }
}
