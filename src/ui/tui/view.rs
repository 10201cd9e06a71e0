//! Turns the state into rows. All outside text is made safe here.

use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use super::editor::Editor;
use super::screen::Live;
use super::state::{Call, Item, Question, State, Tone};
use crate::model::Progress;
use crate::ui::text::{clip, fitting, measurable, wrap};
use crate::ui::wording;

type Row = Line<'static>;

const SPINNER: [&str; 10] = ["⠋", "⠙", "⠹", "⠸", "⠼", "⠴", "⠦", "⠧", "⠇", "⠏"];
const MAX_INPUT_ROWS: usize = 10;

/// Takes what is ready for scrollback: finished items, and the streaming text's settled rows.
pub(super) fn finished(state: &mut State, width: usize) -> Vec<Row> {
    let mut rows = Vec::new();
    for item in state.finished.drain(..) {
        match item {
            Item::Continued(text) => rows.extend(paragraph(Tone::Plain, &text, width)),
            Item::Text(Tone::Request, text) => {
                rows.push(Row::default());
                for (index, line) in text.lines().enumerate() {
                    let style = match line.chars().next() {
                        _ if index == 0 => Style::new().yellow(),
                        Some('+') => Style::new().green(),
                        Some('-') => Style::new().red(),
                        _ => Style::new(),
                    };
                    rows.extend(
                        paragraph(Tone::Request, line, width)
                            .into_iter()
                            .map(|row| row.style(style)),
                    );
                }
            }
            Item::Text(tone, text) => {
                rows.push(Row::default());
                rows.extend(paragraph(tone, &text, width));
            }
            Item::Call { call, failed, summary, duration_ms } => {
                let mark = if failed { "✗ ".red() } else { "✓ ".green() };
                let took = format!("  {}", wording::duration(duration_ms));
                let detail = format!("  {}", clip(&summary, width.saturating_sub(2)));
                let detail = Row::from(if failed { detail.red() } else { detail.dim() });
                rows.extend([Row::default(), card(mark, &call, took, width), detail]);
            }
        }
    }
    // The last row may still grow or break elsewhere, and blank lines may turn out to be the end.
    let body_len = state.streaming.trim_end().len();
    let body = measurable(&state.streaming[..body_len]);
    let all: Vec<&str> = body.split('\n').flat_map(|line| wrap(line, width)).collect();
    if let [settled @ .., last] = &all[..]
        && !settled.is_empty()
    {
        rows.extend((!std::mem::replace(&mut state.streamed_some, true)).then(Row::default));
        rows.extend(settled.iter().map(|row| Row::from(row.to_string())));
        state.streaming.replace_range(..body_len, last);
    }
    rows
}

pub(super) fn live(state: &State, width: usize, height: usize) -> Live {
    let mut rows = Vec::new();
    if !state.streaming.trim().is_empty() {
        rows.extend((!state.streamed_some).then(Row::default));
        rows.extend(paragraph(Tone::Plain, state.streaming.trim_end(), width));
    }
    rows.push(Row::default());
    if let Some(since) = state.running_since.filter(|_| state.question.is_none()) {
        let spinner =
            format!("{} ", SPINNER[since.elapsed().as_millis() as usize / 100 % SPINNER.len()]);
        rows.extend(
            state.calls.iter().map(|call| card(spinner.clone().cyan(), call, String::new(), width)),
        );
        rows.extend(state.progress.iter().map(|progress| bar(progress, width)));
        let doing = state.activity.unwrap_or("Working");
        let status = format!("{doing} · {} s · Esc to stop", since.elapsed().as_secs());
        rows.push(Row::from(vec![spinner.cyan(), status.dim()]));
    }
    rows.extend(
        state.queued.iter().map(|text| Row::from(format!("queued: {}", clip(text, width)).dim())),
    );
    if let Some(question) = &state.question {
        rows.extend(paragraph(Tone::Warning, &prompt(question), width));
    }

    let rule = Row::from("─".repeat(width).dim());
    rows.push(rule.clone());
    let (input, (row, column)) = input(&state.editor, width);
    let caret_row = rows.len() + row;
    rows.extend(input);
    rows.extend([rule, footer(state)]);

    // Rows above the screen cannot be redrawn, so a short terminal loses those far from the caret.
    let hidden = rows.len().saturating_sub(height).min(caret_row);
    let rows = rows.into_iter().skip(hidden).take(height).map(|row| cut(row, width)).collect();
    Live { rows, caret: (caret_row - hidden, column.min(width)) }
}

fn prompt(question: &Question) -> String {
    match question {
        Question::GoOn => "Continue? y to go on, n to stop".into(),
        Question::WhyNot { .. } => "Tell the model what to do instead, or just press Enter".into(),
        Question::Approve { request, .. } if request.always.is_empty() => {
            "Allow? y yes · n no · Esc stop".into()
        }
        Question::Approve { request, .. } => {
            format!("Allow? y yes · a always {} · n no · Esc stop", request.always.join(", "))
        }
    }
}

fn paragraph(tone: Tone, text: &str, width: usize) -> Vec<Row> {
    let (style, lead) = match tone {
        Tone::Prompt => (Style::new().bold(), "› "),
        Tone::Plain | Tone::Request => (Style::new(), ""),
        Tone::Quiet => (Style::new().dim(), ""),
        Tone::Warning => (Style::new().yellow(), ""),
        Tone::Error => (Style::new().red(), ""),
    };
    let text = measurable(text);
    let rows =
        text.split('\n').flat_map(|line| wrap(line, width.saturating_sub(lead.width()).max(1)));
    let row = |(index, row): (usize, &str)| {
        let lead = if index == 0 { lead.cyan() } else { " ".repeat(lead.width()).into() };
        Row::from(vec![lead, Span::styled(row.to_owned(), style)])
    };
    rows.enumerate().map(row).collect()
}

fn card(mark: Span<'static>, call: &Call, tail: String, width: usize) -> Row {
    let name = format!("{} ", clip(&call.name, 64));
    let argument = clip(&call.argument, width.saturating_sub(2 + name.width() + tail.width()));
    cut(Row::from(vec![mark, name.bold(), argument.into(), tail.dim()]), width)
}

fn bar(progress: &Progress, width: usize) -> Row {
    let (label, amount) = (clip(&progress.label, width / 2), wording::amount(progress));
    let cells = width.saturating_sub(label.width() + amount.width() + 2).min(30);
    let full = (cells as u64 * progress.done / progress.total.max(1)) as usize;
    let (done, left) = ("━".repeat(full), "─".repeat(cells.saturating_sub(full)));
    Row::from(vec![
        format!("{label} ").into(),
        done.cyan(),
        left.dim(),
        format!(" {amount}").into(),
    ])
}

/// The rows of the draft around the caret, and the caret's place in them.
fn input(editor: &Editor, width: usize) -> (Vec<Row>, (usize, usize)) {
    let (before, after) = editor.halves();
    let before = measurable(before);
    let text = format!("{before}{}", measurable(after));
    let (mut rows, mut caret, mut offset) = (Vec::new(), (0, 2), 0);
    for line in text.split('\n') {
        for row in wrap(line, width.saturating_sub(2).max(1)) {
            if let Some(typed) = before.get(offset..).filter(|typed| typed.len() <= row.len()) {
                caret = (rows.len(), 2 + typed.width());
            }
            rows.push(row);
            offset += row.len();
        }
        offset += 1;
    }
    let first = (caret.0 + 1).saturating_sub(MAX_INPUT_ROWS);
    let shown = rows.into_iter().enumerate().skip(first).take(MAX_INPUT_ROWS);
    let row = |(index, row): (usize, &str)| {
        Row::from(vec![if index == 0 { "› " } else { "  " }.cyan(), row.to_owned().into()])
    };
    (shown.map(row).collect(), (caret.0 - first, caret.1))
}

fn footer(state: &State) -> Row {
    let rest = match state.total.total_tokens {
        _ if state.quit_armed => "Ctrl+C again to quit".into(),
        0 => "/help · Ctrl+D to quit".into(),
        _ => format!(
            "total {} · turn {}",
            wording::usage(&state.total),
            wording::usage(&state.last_turn)
        ),
    };
    Row::from(vec![clip(&state.model, 200).into(), format!(" · {} · {rest}", state.mode).dim()])
}

/// A live row that wrapped would throw off the count of rows to redraw.
fn cut(mut row: Row, mut width: usize) -> Row {
    for span in &mut row.spans {
        let kept = fitting(&span.content, width).to_owned();
        width =
            if kept.len() < span.content.len() { 0 } else { width.saturating_sub(kept.width()) };
        span.content = kept.into();
    }
    row
}
