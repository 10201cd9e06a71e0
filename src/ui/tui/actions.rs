//! What keys ask of the app, the run and the terminal.

use std::io;

use serde_json::json;

use super::menus::Menu;
use super::state::{Asked, Dialog, Editor, Item, Tone, plan_steps};
use super::{Tui, external};
use crate::app::Input;
use crate::core::{Answer, Mode, Run};

#[derive(Clone)]
pub(crate) enum Action {
    /// What was typed; during a run it steers.
    Send(String),
    FollowUp(String),
    /// A command that was picked, not typed.
    Run(String),
    /// With the prompt that goes back into the draft.
    Rewind {
        command: String,
        prompt: Option<String>,
    },
    Stop,
    GoOn,
    Answer(String, Answer),
    TakeBack,
    Recall {
        older: bool,
    },
    Draft(String),
    Open(Menu),
    UseModel(String),
    AskKey(String),
    StoreKey {
        provider: String,
        key: String,
    },
    NextMode,
    EditDraft,
    EditPlan,
    ClearScreen,
    Suspend,
    Quit,
}

impl Tui {
    pub(super) async fn act(&mut self, action: Action) -> io::Result<()> {
        let control = self.run.as_ref().map(Run::control);
        match action {
            Action::Send(text) => self.submit(text, true).await,
            Action::FollowUp(text) => self.submit(text, false).await,
            Action::Run(command) => self.dispatch(command, true).await,
            Action::Rewind { command, prompt } => {
                self.dispatch(command, true).await;
                self.rewound_prompt = prompt;
            }
            Action::Stop => {
                self.state.dialog = None;
                control.iter().for_each(|control| control.cancel());
            }
            Action::GoOn => self.start(Input::Resume(None)),
            Action::Answer(id, answer) => {
                match &answer {
                    Answer::Reply(words) | Answer::Deny(words) if !words.is_empty() => {
                        self.state.echo(words)
                    }
                    _ => {}
                }
                control.map(|control| control.answer(&id, answer));
            }
            Action::TakeBack => {
                let queued = control.map(|control| control.take_queued()).unwrap_or_default();
                self.state.give_back(&queued);
            }
            Action::Recall { older } => self.recall(older),
            Action::Draft(text) => self.state.draft.set(&text),
            Action::Open(menu) => self.open(menu).await,
            Action::UseModel(name) => self.use_model(&name).await,
            Action::AskKey(provider) => self.state.dialog = Some(Dialog::new(Asked::Key(provider))),
            Action::StoreKey { provider, key } => {
                let Some(app) = &self.app else { return Ok(()) };
                match app.models().store_key(&provider, Some(key.trim())) {
                    Ok(said) => {
                        self.state.say(Tone::Quiet, said);
                        self.use_model(&provider).await;
                    }
                    Err(error) => self.state.say(Tone::Error, error.to_string()),
                }
            }
            Action::NextMode => {
                // Full access is never one slip of a finger away: `/permissions` gives it.
                self.state.overview.mode = match self.policy.mode() {
                    Mode::Auto => Mode::Ask,
                    Mode::Ask => Mode::ReadOnly,
                    _ => Mode::Auto,
                };
                self.policy.set_mode(self.state.overview.mode);
            }
            Action::EditDraft => {
                if let Some(text) = self.edit_outside(self.state.draft.text()).await? {
                    self.state.draft.set(&text);
                }
            }
            Action::EditPlan => self.edit_plan().await?,
            Action::ClearScreen => self.clear_screen()?,
            Action::Suspend => {
                self.step_aside()?;
                self.raw.suspend()?;
            }
            Action::Quit => self.quitting = true,
        }
        Ok(())
    }

    async fn submit(&mut self, text: String, steers: bool) {
        self.state.recalled = None;
        if !text.trim().is_empty() {
            if let Err(error) = self.history.add(&text) {
                self.state
                    .remark(Tone::Warning, format!("The input history is not saved: {error}."));
            }
            self.dispatch(text, steers).await;
        }
    }

    pub(super) async fn dispatch(&mut self, text: String, steers: bool) {
        let input = match Input::typed(&text, &self.knowledge) {
            Ok(input) => input,
            Err(error) => return self.state.remark(Tone::Error, error.to_string()),
        };
        match (input, self.run.as_ref().map(Run::control)) {
            (input, _) if input.is_exit() => self.quitting = true,
            (Input::Prompt(message), Some(control)) => {
                let (message, warnings) = self.attacher.attach(message).await;
                warnings.into_iter().for_each(|warning| self.state.remark(Tone::Warning, warning));
                if !(if steers { control.steer(message) } else { control.follow_up(message) }) {
                    self.state.waiting.push_back(text);
                }
            }
            (_, Some(_)) => self.state.waiting.push_back(text),
            (Input::Command(command, arguments), None) => {
                match Menu::for_command(command.name()).filter(|_| arguments.is_empty()) {
                    Some(menu) => self.open(menu).await,
                    None => {
                        // That one shows as a card.
                        if command.name() != "!" {
                            self.state.echo(&text);
                        }
                        self.start(Input::Command(command, arguments));
                    }
                }
            }
            (input, None) => self.start(input),
        }
    }

    async fn use_model(&mut self, name: &str) {
        if let Some((app, prompt)) = self.app.as_ref().zip(self.first_start.take()) {
            match app.remember_model(name) {
                Ok(said) => self.state.say(Tone::Quiet, said),
                Err(error) => self.state.say(Tone::Warning, error.to_string()),
            }
            self.state.waiting.extend((!prompt.is_empty()).then_some(prompt));
        }
        self.dispatch(format!("/model {name}"), true).await;
    }

    /// Once the first start's offer is closed with no choice. It comes again at the next start.
    pub(super) fn pass_over_offer(&mut self) {
        let closed = self.state.picker.is_none() && self.state.dialog.is_none();
        if let Some(prompt) = self.first_start.take_if(|_| closed) {
            self.state.say(Tone::Quiet, "Using the built-in model for now. /model offers others.");
            self.state.draft.set(&prompt);
        }
    }

    fn recall(&mut self, older: bool) {
        let state = &mut self.state;
        let now = state.recalled.as_ref().map_or(0, |(back, _)| *back);
        let back = if older { now + 1 } else { now.saturating_sub(1) };
        if let Some(text) = self.history.back(back) {
            let shown = std::mem::take(&mut state.draft);
            let covered: Editor = state.recalled.take().map_or(shown, |(_, covered)| covered);
            state.draft.set(text);
            state.recalled = Some((back, covered));
        } else if let Some((_, covered)) = state.recalled.take_if(|_| back == 0) {
            state.draft = covered;
        }
    }

    /// The edited plan is shown again, since leaving an editor is not yet a yes.
    async fn edit_plan(&mut self) -> io::Result<()> {
        let Some(Dialog { asked: Asked::Plan(plan), .. }) = &self.state.dialog else {
            return Ok(());
        };
        let mut plan = plan.clone();
        let lines: String = plan_steps(&plan).map(|step| step.replace('\n', " ") + "\n").collect();
        let Some(text) = self.edit_outside(lines).await? else { return Ok(()) };
        let steps: Vec<_> = text.lines().map(str::trim).filter(|step| !step.is_empty()).collect();
        if !steps.is_empty() {
            plan.args = json!({ "steps": steps });
            self.state.finished.push(Item::Request(plan.clone()));
            self.state.dialog = Some(Dialog { edited: true, ..Dialog::new(Asked::Plan(plan)) });
        }
        Ok(())
    }

    async fn edit_outside(&mut self, text: String) -> io::Result<Option<String>> {
        self.step_aside()?;
        // Or its reader would take keys from the editor.
        self.keyboard = None;
        self.raw.release();
        let edited = external::edit(text).await;
        self.raw.claim()?;
        let failed = |error: &io::Error| format!("Nothing was changed: {error}. Check $EDITOR.");
        Ok(edited.inspect_err(|error| self.state.remark(Tone::Warning, failed(error))).ok())
    }
}
