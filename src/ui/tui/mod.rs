//! The interactive front end: output goes into the terminal's own scrollback, above a live region.

mod editor;
mod keys;
mod screen;
mod state;
mod terminal;
mod view;

use std::io::{self, IsTerminal};
use std::time::Duration;

use crossterm::event::{Event as TerminalEvent, EventStream};
use futures_util::StreamExt;
use tokio::time::{Instant, sleep_until};

use self::keys::Action;
use self::screen::Screen;
use self::state::{Question, State, Tone};
use super::{Failure, Signals, exit_status};
use crate::app::{App, Input, Knowledge, SetupError};
use crate::core::{Event, Outcome, Run};

/// Events come faster than eyes read, so they share frames. Keys are drawn at once.
const FRAME: Duration = Duration::from_millis(16);
const SPINNER_FRAME: Duration = Duration::from_millis(100);

pub(crate) async fn run(mut app: App, prompt: String, mut signals: Signals) -> Result<u8, Failure> {
    if !io::stdin().is_terminal() || !io::stdout().is_terminal() {
        let advice = "For a script or a pipe, use: agent -p \"your prompt\"";
        return Err(
            SetupError::new(format!("The interactive mode needs a terminal. {advice}")).into()
        );
    }
    app.attend();
    let _raw = terminal::Raw::enter()?;
    let mut screen = Screen::new();
    let mut tui = Tui {
        state: State::new(&mut app),
        knowledge: app.knowledge().clone(),
        app: Some(Box::new(app)),
        run: None,
    };
    let status = tui.interact(prompt, &mut screen, &mut signals).await;
    // A run that is still going must stop its command and record its results.
    if let Some(run) = tui.run.take() {
        run.control().cancel();
        tui.app = Some(run.finish().await.state);
    }
    tui.state.end_text();
    if let Some(session) =
        tui.app.as_ref().map(|app| app.session()).filter(|session| session.is_stored())
    {
        tui.state.say(Tone::Quiet, format!("To resume: agent -r {}", session.id()));
    }
    let closed = screen.close(view::finished(&mut tui.state, screen.width()));
    Ok(status.and_then(|status| closed.map(|()| status))?)
}

/// The app is either here or away in the run.
struct Tui {
    state: State,
    knowledge: Knowledge,
    app: Option<Box<App>>,
    run: Option<Run<Box<App>>>,
}

impl Tui {
    async fn interact(
        &mut self,
        prompt: String,
        screen: &mut Screen,
        signals: &mut Signals,
    ) -> io::Result<u8> {
        let mut terminal = EventStream::new();
        let paused =
            self.app.as_ref().is_some_and(|app| app.history().pending_approval().is_some());
        let mut action =
            Some(if paused && prompt.is_empty() { Action::GoOn } else { Action::Send(prompt) });
        let mut due = Some(Instant::now());
        loop {
            if action.take().is_some_and(|action| !self.act(action)) {
                return Ok(0);
            }
            let now = Instant::now();
            if due.is_some_and(|due| due <= now) {
                screen.measure();
                let finished = view::finished(&mut self.state, screen.width());
                screen.draw(finished, view::live(&self.state, screen.width(), screen.height()))?;
                due = self.run.is_some().then(|| now + SPINNER_FRAME);
            }
            tokio::select! {
                biased;
                () = signals.next() => return Ok(exit_status(Outcome::Interrupted)),
                event = terminal.next() => {
                    match event.transpose()? {
                        Some(TerminalEvent::Key(key)) => action = keys::press(&mut self.state, key),
                        Some(TerminalEvent::Paste(text)) => self.state.editor.insert(&text),
                        Some(_) => {}
                        None => return Ok(0),
                    }
                    due = Some(now);
                }
                event = next_event(&mut self.run) => {
                    match event {
                        Some(event) => self.state.apply(event.kind),
                        None => self.collect().await,
                    }
                    due = Some(due.map_or(now, |due| due.min(now + FRAME)));
                }
                () = sleep_until(due.unwrap_or(now)), if due.is_some() => {}
            }
        }
    }

    /// False to quit.
    fn act(&mut self, action: Action) -> bool {
        let control = self.run.as_ref().map(Run::control);
        match action {
            Action::Quit => return false,
            Action::Stop => control.iter().for_each(|control| control.cancel()),
            Action::GoOn => self.start(Input::Resume(None)),
            Action::Answer(id, answer) => _ = control.map(|control| control.answer(&id, answer)),
            Action::Send(text) | Action::FollowUp(text) if text.trim().is_empty() => {}
            Action::Send(ref text) | Action::FollowUp(ref text) => {
                match (Input::parse(text, &self.knowledge), control) {
                    (Err(error), _) => self.state.say(Tone::Error, error.to_string()),
                    (Ok(input), _) if input.is_exit() => return false,
                    (Ok(input), None) => {
                        if matches!(input, Input::Command(..)) {
                            self.state.say(Tone::Prompt, text);
                        }
                        self.start(input);
                    }
                    (Ok(Input::Prompt(message)), Some(control)) => {
                        let steers = matches!(action, Action::Send(_));
                        if !(if steers {
                            control.steer(message)
                        } else {
                            control.follow_up(message)
                        }) {
                            self.state.editor.insert(text);
                        }
                    }
                    (Ok(_), Some(_)) => {
                        self.state
                            .say(Tone::Warning, "Commands wait for the run to end. Esc stops it.");
                        self.state.editor.insert(text);
                    }
                }
            }
        }
        true
    }

    fn start(&mut self, input: Input) {
        if let Some(app) = self.app.take() {
            self.state.begin();
            let run = self.run.insert(app.submit(input));
            // Taking a control tells the run that its questions will be answered.
            run.control();
        }
    }

    /// Takes the app back from a run that has ended.
    async fn collect(&mut self) {
        let Some(run) = self.run.take() else { return };
        let control = run.control();
        let finished = run.finish().await;
        self.state.end(&finished.ending, &finished.state);
        self.knowledge = finished.state.knowledge().clone();
        self.app = Some(finished.state);

        let mut queued = control.take_queued().into_iter();
        if finished.ending.outcome == Outcome::Answered {
            // Sent just as the run ended.
            if let Some(first) = queued.next() {
                self.start(Input::Prompt(first));
                queued.for_each(|message| _ = self.act(Action::Send(message.text())));
            }
        } else if queued.len() > 0 {
            self.state
                .editor
                .insert(&queued.map(|message| message.text()).collect::<Vec<_>>().join("\n"));
        } else if finished.ending.outcome == Outcome::Limit {
            self.state.question = Some(Question::GoOn);
        }
    }
}

async fn next_event(run: &mut Option<Run<Box<App>>>) -> Option<Event> {
    match run {
        Some(run) => run.next().await,
        None => std::future::pending().await,
    }
}
