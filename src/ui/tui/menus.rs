//! Fills the pickers and the completions with what the app has to offer.

use super::Tui;
use super::actions::Action;
use super::state::{Choice, Completion, Picker, Tone, Word};
use crate::app::{FileSearch, LocalModels, command_list};
use crate::ui::session_list;

const MAX_SESSIONS: usize = 200;

#[derive(Clone)]
pub(crate) enum Menu {
    FirstStart,
    Providers,
    LocalModels,
    Models,
    Sessions,
    Prompts,
    /// What to rewind to before this prompt.
    Rewind(usize, String),
    History,
}

/// What has come of work in the background.
pub(super) enum Found {
    Files { query: String, paths: Vec<String> },
    LocalModels(Result<Vec<LocalModels>, String>),
}

impl Menu {
    /// The picker that a command opens if it has no arguments.
    pub(super) fn for_command(name: &str) -> Option<Self> {
        match name {
            "model" => Some(Self::Models),
            "resume" => Some(Self::Sessions),
            "rewind" => Some(Self::Prompts),
            _ => None,
        }
    }
}

impl Tui {
    pub(super) async fn open(&mut self, menu: Menu) {
        let opens = |label, detail, menu| Choice::new(label, detail).does(Action::Open(menu));
        let local =
            opens("A local server", "Ollama, llama.cpp, vLLM, LM Studio", Menu::LocalModels);
        let key = opens("An API key", "Anthropic, OpenAI, Google and others", Menu::Providers);
        let home = if self.first_start.is_some() { Menu::FirstStart } else { Menu::Models };
        let (title, choices) = match (&menu, &self.app) {
            (Menu::History, _) => {
                let choice =
                    |text: &String| Choice::new(text, "").does(Action::Draft(text.clone()));
                ("Earlier inputs", self.history.entries().iter().rev().map(choice).collect())
            }
            (_, None) => return,
            (Menu::FirstStart, _) => {
                let built_in = Choice::new("The built-in model", "Small; no key, but one download");
                let choices = vec![built_in.does(Action::UseModel("local".into())), key, local];
                ("Which model should agent use? /model changes it later.", choices)
            }
            (Menu::Providers, Some(app)) => {
                let choice = |name: String| Choice::new(&name, "").does(Action::AskKey(name));
                ("Whose key?", app.models().taking_keys().into_iter().map(choice).collect())
            }
            (Menu::LocalModels, Some(app)) => {
                let (mut models, found) = (app.models().clone(), self.found.clone());
                tokio::spawn(async move {
                    let asked = models.ask_local_servers(&Default::default()).await;
                    let _ = found.send(Found::LocalModels(asked.map_err(|e| e.to_string()))).await;
                });
                ("Models on local servers", Vec::new())
            }
            (Menu::Models, Some(app)) => {
                let choice = |(name, about): (String, String)| {
                    Choice::new(&name, about).does(Action::UseModel(name))
                };
                let mut choices: Vec<_> = app.model_offers().into_iter().map(choice).collect();
                choices.splice(1..1, [local, key]);
                ("Model", choices)
            }
            (Menu::Sessions, Some(app)) => {
                let choice = |session| {
                    let about = session_list::row(session);
                    Choice::new(&about[2], &about[1])
                        .does(Action::Run(format!("/resume {}", about[0])))
                };
                let sessions = app.other_sessions();
                ("Resume a session", sessions.iter().take(MAX_SESSIONS).map(choice).collect())
            }
            (Menu::Prompts, Some(app)) => {
                let choice = |(index, text): (usize, String)| {
                    Choice::new(&text, "").does(Action::Open(Menu::Rewind(index + 1, text)))
                };
                let prompts = app.prompts().await.into_iter().enumerate();
                ("Rewind to before", prompts.rev().map(choice).collect())
            }
            (Menu::Rewind(number, prompt), _) => {
                let choice = |(label, what): (&str, &str)| {
                    let prompt = (what != "files").then(|| prompt.clone());
                    let command = format!("/rewind {number} {what}");
                    Choice::new(label, "").does(Action::Rewind { command, prompt })
                };
                let choices = [
                    ("The conversation and the files", "both"),
                    ("Only the conversation", "conversation"),
                    ("Only the files", "files"),
                ];
                ("Rewind what?", choices.map(choice).into())
            }
        };
        let picker = self.state.picker.insert(Picker::new(title, choices));
        picker.waiting = matches!(menu, Menu::LocalModels);
        match menu {
            Menu::Providers | Menu::LocalModels => picker.back = Some(Action::Open(home)),
            Menu::Rewind(..) => picker.back = Some(Action::Open(Menu::Prompts)),
            Menu::Models => picker.free = Some(Action::UseModel),
            _ => {}
        }
    }

    /// Keeps the completions in step with the draft.
    pub(super) fn suggest(&mut self) {
        let state = &mut self.state;
        let recalled = state.recalled.as_ref().and_then(|(back, _)| self.history.back(*back));
        // A list would take the arrows from someone who is walking through the history.
        let browsing = recalled.is_some_and(|text| *text == state.draft.text());
        let word = Word::at_caret(&state.draft).filter(|_| !browsing);
        if word.as_ref() == state.completion.as_ref().map(|completion| &completion.word) {
            return;
        }
        let earlier = state.completion.take();
        state.wants_completion = false;
        let Some(word) = word else {
            // The next mention sees the files as they are by then.
            self.files = None;
            return;
        };
        let (list, stale) = match &word {
            Word::Command(start) => {
                let start = format!("/{}", start.to_lowercase());
                let mut commands = command_list(&self.knowledge);
                commands.retain(|(usage, _)| usage.starts_with(&start));
                commands.sort_by_key(|(usage, _)| usage.split(' ').next() != Some(&start));
                let choices = commands.into_iter().map(|(usage, about)| Choice::new(usage, about));
                (choices.collect(), false)
            }
            Word::File(query) => {
                let found = self.found.clone();
                let report =
                    move |query, paths| _ = found.blocking_send(Found::Files { query, paths });
                self.files
                    .get_or_insert_with(|| FileSearch::start(&self.attacher, report))
                    .ask(query);
                (
                    earlier
                        .filter(|old| matches!(old.word, Word::File(_)))
                        .map(|old| old.list)
                        .unwrap_or_default(),
                    true,
                )
            }
        };
        state.completion = Some(Completion { word, list, stale });
    }

    pub(super) fn receive(&mut self, found: Found) {
        let state = &mut self.state;
        match found {
            Found::Files { query, paths } => {
                let word = Word::File(query);
                let Some(open) = state.completion.as_mut().filter(|open| open.word == word) else {
                    return;
                };
                let kept = open.list.chosen().filter(|_| !open.stale && open.list.selected > 0);
                let selected =
                    paths.iter().position(|path| kept.is_some_and(|it| it.label == *path));
                open.list = paths.into_iter().map(|path| Choice::new(path, "")).collect();
                (open.list.selected, open.stale) = (selected.unwrap_or(0), false);
                if state.wants_completion {
                    state.accept_completion();
                    self.suggest();
                }
            }
            Found::LocalModels(Err(error)) => {
                state.picker.take_if(|picker| picker.waiting);
                state.remark(Tone::Error, error);
            }
            Found::LocalModels(Ok(servers)) => {
                let mut choices = Vec::new();
                for LocalModels { server, models } in servers {
                    match models {
                        Ok(models) => choices.extend(models.into_iter().map(|(name, _)| {
                            Choice::new(&name, &server).does(Action::UseModel(name))
                        })),
                        Err(why) => choices.push(Choice::new(server, why)),
                    }
                }
                choices.sort_by_key(|choice| choice.action.is_none());
                if let Some(picker) = state.picker.as_mut().filter(|picker| picker.waiting) {
                    picker.fill(choices);
                }
            }
        }
    }
}
