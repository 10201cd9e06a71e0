//! What the TUI knows, updated from events. Nothing here draws.

use std::sync::Arc;
use std::time::Instant;

use super::editor::Editor;
use crate::app::App;
use crate::core::{ApprovalRequest, Ending, EventKind, Mode, Outcome, Severity};
use crate::model::{Delta, Message, Progress, Usage};
use crate::ui::wording;

const RECAP_MESSAGES: usize = 20;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tone {
    Prompt,
    Plain,
    Quiet,
    /// A command or diff to approve.
    Request,
    Warning,
    Error,
}

/// Output that will not change again.
pub(super) enum Item {
    Text(Tone, String),
    /// The rest of a streamed text whose start is already out.
    Continued(String),
    Call {
        call: Call,
        failed: bool,
        summary: String,
        duration_ms: u64,
    },
}

pub(super) struct Call {
    id: String,
    pub(super) name: String,
    pub(super) argument: String,
}

pub(super) enum Question {
    GoOn,
    Approve {
        request: Box<ApprovalRequest>,
        /// When it appeared, or the last key was typed since.
        quiet_since: Instant,
    },
    /// After a no: the line being typed is for the model. It holds the draft that was there.
    WhyNot {
        id: String,
        draft: String,
    },
}

#[derive(Default)]
pub(super) struct State {
    pub(super) editor: Editor,
    pub(super) question: Option<Question>,
    /// One more Ctrl+C quits.
    pub(super) quit_armed: bool,
    pub(super) finished: Vec<Item>,
    /// The part of the streaming text that is not yet in scrollback, and whether any is.
    pub(super) streaming: String,
    pub(super) streamed_some: bool,
    pub(super) calls: Vec<Call>,
    pub(super) queued: Vec<String>,
    pub(super) progress: Option<Progress>,
    pub(super) running_since: Option<Instant>,
    /// What the run is doing, if that has a name.
    pub(super) activity: Option<&'static str>,
    pub(super) model: String,
    pub(super) mode: Mode,
    pub(super) last_turn: Usage,
    pub(super) total: Usage,
    /// The last reply's text, so that an answer is not shown twice.
    last_reply: String,
}

impl State {
    pub(super) fn new(app: &mut App) -> Self {
        let mut state =
            Self { model: app.model().name(), mode: app.policy().mode(), ..Self::default() };
        let folder = app.workspace().cwd().display();
        state.say(Tone::Quiet, format!("agent {} in {folder}", env!("CARGO_PKG_VERSION")));
        state.recap(app.history().messages());
        for (severity, message) in app.take_notices() {
            state.apply(EventKind::Notice { severity, message });
        }
        state
    }

    /// The end of a resumed conversation, without its calls.
    fn recap(&mut self, messages: &[Arc<Message>]) {
        let spoken = messages
            .iter()
            .filter(|message| message.is_prompt() || matches!(***message, Message::Assistant(_)));
        let said: Vec<_> = spoken
            .rev()
            .filter(|message| !message.text().trim().is_empty())
            .take(RECAP_MESSAGES)
            .collect();
        for message in said.into_iter().rev() {
            self.say(
                if message.is_prompt() { Tone::Prompt } else { Tone::Plain },
                message.text().trim(),
            );
        }
    }

    pub(super) fn say(&mut self, tone: Tone, text: impl Into<String>) {
        self.end_text();
        self.finished.push(Item::Text(tone, text.into()));
    }

    pub(super) fn begin(&mut self) {
        self.running_since = Some(Instant::now());
        self.last_reply.clear();
    }

    pub(super) fn apply(&mut self, event: EventKind) {
        self.progress = None;
        match event {
            EventKind::MessageUpdate { assistant_message_event: delta } => {
                self.activity = matches!(delta, Delta::Thinking(_)).then_some("Thinking");
                if let Delta::Text(text) = delta {
                    let started = self.streamed_some || !self.streaming.is_empty();
                    self.streaming +=
                        if started { &text } else { text.trim_start_matches(['\n', '\r']) };
                }
            }
            EventKind::MessageEnd { message } => match &*message {
                Message::User(user) => match &user.topic {
                    Some(topic) => self.say(Tone::Quiet, format!("Told the model of: {topic}")),
                    None => self.say(
                        if user.synthetic { Tone::Quiet } else { Tone::Prompt },
                        message.text(),
                    ),
                },
                Message::Assistant(reply) => {
                    (self.last_reply, self.activity) = (reply.text(), None);
                    self.end_text();
                }
                Message::ToolResult(_) => {}
            },
            EventKind::ToolExecutionStart { tool_call_id, tool_name, args, .. } => {
                self.calls.push(Call {
                    id: tool_call_id,
                    name: tool_name,
                    argument: wording::main_argument(&args),
                });
            }
            EventKind::ToolExecutionEnd { tool_call_id, result, is_error, duration_ms, .. } => {
                if let Some(index) = self.calls.iter().position(|call| call.id == tool_call_id) {
                    let (call, summary) =
                        (self.calls.remove(index), wording::result_summary(&result, is_error));
                    self.finished.push(Item::Call { call, failed: is_error, summary, duration_ms });
                }
            }
            EventKind::TurnEnd { usage } if usage.total_tokens > 0 => {
                self.last_turn = usage;
                self.total += usage;
            }
            EventKind::AutoRetryStart { attempt, max_attempts, delay_ms, error_message } => {
                self.streaming.clear();
                self.say(
                    Tone::Warning,
                    wording::retry(attempt, max_attempts, delay_ms, &error_message),
                );
            }
            EventKind::ApprovalRequest(request) => {
                self.say(Tone::Request, wording::approval(&request));
                self.question = Some(Question::Approve { request, quiet_since: Instant::now() });
            }
            EventKind::CompactionStart { .. } => self.activity = Some("Compacting"),
            EventKind::CompactionEnd { tokens_before, tokens_after, error_message } => {
                self.activity = None;
                let tone = if error_message.is_some() { Tone::Warning } else { Tone::Quiet };
                self.say(
                    tone,
                    wording::compaction(tokens_before, tokens_after, error_message.as_deref()),
                );
            }
            EventKind::QueueUpdate { steering, follow_up } => {
                self.queued = [steering, follow_up].concat()
            }
            EventKind::Progress(progress) => {
                self.progress = Some(progress).filter(|job| job.done < job.total)
            }
            EventKind::Notice { severity, message } => {
                self.say(
                    if severity == Severity::Warning { Tone::Warning } else { Tone::Quiet },
                    message,
                );
            }
            _ => {}
        }
    }

    pub(super) fn end_text(&mut self) {
        let text = std::mem::take(&mut self.streaming).trim_end().to_owned();
        let continued = std::mem::take(&mut self.streamed_some);
        if !text.is_empty() {
            self.finished.push(if continued {
                Item::Continued(text)
            } else {
                Item::Text(Tone::Plain, text)
            });
        }
    }

    pub(super) fn end(&mut self, ending: &Ending, app: &App) {
        (self.running_since, self.question, self.model) = (None, None, app.model().name());
        self.mode = app.policy().mode();
        self.queued.clear();
        self.calls.clear();
        match ending.outcome {
            Outcome::Answered if ending.text == self.last_reply => {}
            Outcome::Answered => self.say(Tone::Plain, &ending.text),
            Outcome::Error => self.say(Tone::Error, format!("error: {}", ending.text)),
            _ => self.say(Tone::Warning, &ending.text),
        }
    }
}
