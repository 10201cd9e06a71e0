//! What each key does.

use std::time::{Duration, Instant};

use crossterm::event::{KeyCode, KeyEvent, KeyEventKind, KeyModifiers};

use super::editor::{Editor, Motion};
use super::state::{Question, State};
use crate::core::Answer;

const TYPING_PAUSE: Duration = Duration::from_millis(700);

/// What a key asks of the app or the run.
pub(super) enum Action {
    /// A prompt or command; during a run it steers.
    Send(String),
    FollowUp(String),
    Stop,
    GoOn,
    Answer(String, Answer),
    Quit,
}

pub(super) fn press(state: &mut State, key: KeyEvent) -> Option<Action> {
    if key.kind == KeyEventKind::Release {
        return None;
    }
    let control = key.modifiers.contains(KeyModifiers::CONTROL);
    let quit_armed = std::mem::take(&mut state.quit_armed);
    if !control && let Some(action) = answer(state, key.code) {
        return action;
    }
    let editor = &mut state.editor;
    match key.code {
        KeyCode::Esc => return Some(Action::Stop),
        KeyCode::Char('d') if control && editor.is_empty() => return Some(Action::Quit),
        KeyCode::Char('c') if control && quit_armed => return Some(Action::Quit),
        KeyCode::Char('c') if control => {
            state.quit_armed = true;
            return editor.take().is_empty().then_some(Action::Stop);
        }
        KeyCode::Enter if key.modifiers.contains(KeyModifiers::SHIFT) => editor.insert("\n"),
        KeyCode::Enter if key.modifiers.contains(KeyModifiers::ALT) => {
            return Some(Action::FollowUp(editor.take()));
        }
        KeyCode::Enter => return Some(Action::Send(editor.take())),
        _ => edit(editor, key),
    }
    None
}

/// `Some` if the key was for the open question.
fn answer(state: &mut State, key: KeyCode) -> Option<Option<Action>> {
    let letter = key.as_char().map(|letter| letter.to_ascii_lowercase());
    let action = match (state.question.as_mut()?, letter) {
        (Question::GoOn, Some('y')) if state.editor.is_empty() => Some(Action::GoOn),
        (Question::GoOn, Some('n')) if state.editor.is_empty() => None,
        (Question::GoOn, _) => {
            state.question = None;
            return None;
        }
        // Someone in the middle of a sentence has not read the question.
        (Question::Approve { quiet_since, .. }, Some(_))
            if !state.editor.is_empty() && quiet_since.elapsed() < TYPING_PAUSE =>
        {
            *quiet_since = Instant::now();
            return None;
        }
        (Question::Approve { request, .. }, Some('y')) => {
            Some(Action::Answer(request.id.clone(), Answer::Allow))
        }
        (Question::Approve { request, .. }, Some('a')) if !request.always.is_empty() => {
            Some(Action::Answer(request.id.clone(), Answer::Always))
        }
        (Question::Approve { request, .. }, Some('n')) => {
            state.question =
                Some(Question::WhyNot { id: request.id.clone(), draft: state.editor.take() });
            return Some(None);
        }
        (Question::WhyNot { id, draft }, _) if key == KeyCode::Enter => {
            let words = state.editor.take();
            state.editor.insert(draft);

            Some(Action::Answer(id.clone(), Answer::Deny(words)))
        }
        _ => return None,
    };
    state.question = None;
    Some(action)
}

fn edit(editor: &mut Editor, key: KeyEvent) {
    use KeyCode::*;
    let (control, alt) =
        (key.modifiers.contains(KeyModifiers::CONTROL), key.modifiers.contains(KeyModifiers::ALT));
    match (key.code, control, alt) {
        (Char('j'), true, _) => editor.insert("\n"),
        (Left, false, false) | (Char('b'), true, _) => editor.go(Motion::Left),
        (Right, false, false) | (Char('f'), true, _) => editor.go(Motion::Right),
        (Left, ..) | (Char('b'), _, true) => editor.go(Motion::WordLeft),
        (Right, ..) | (Char('f'), _, true) => editor.go(Motion::WordRight),
        (Home, ..) | (Char('a'), true, _) => editor.go(Motion::LineStart),
        (End, ..) | (Char('e'), true, _) => editor.go(Motion::LineEnd),
        (Backspace, _, true) | (Char('w'), true, _) => editor.delete(Motion::WordLeft),
        (Backspace, ..) | (Char('h'), true, _) => editor.delete(Motion::Left),
        (Delete, ..) | (Char('d'), true, _) => editor.delete(Motion::Right),
        (Char('u'), true, _) => editor.delete(Motion::LineStart),
        (Char('k'), true, _) => editor.delete(Motion::LineEnd),
        (Up, ..) => editor.recall(true),
        (Down, ..) => editor.recall(false),
        (Char(character), false, false) => editor.insert(character.encode_utf8(&mut [0; 4])),
        _ => {}
    }
}
