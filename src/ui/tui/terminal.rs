//! The terminal's modes, put back on every way out.

use std::io;
use std::sync::Mutex;

use crossterm::cursor::Show;
use crossterm::event::{DisableBracketedPaste, EnableBracketedPaste};
use crossterm::execute;
use crossterm::style::ResetColor;
use crossterm::terminal::{EndSynchronizedUpdate, disable_raw_mode, enable_raw_mode};

/// A tool's panic is caught and the session goes on, so no panic may write over the screen. The
/// last one is kept, and shown if it turns out to end the program.
static LAST_PANIC: Mutex<String> = Mutex::new(String::new());

pub(super) struct Raw(());

impl Raw {
    pub(super) fn enter() -> io::Result<Self> {
        enable_raw_mode()?;
        let raw = Self(());
        std::panic::set_hook(Box::new(|panic| {
            if let Ok(mut last) = LAST_PANIC.lock() {
                *last = panic.to_string();
            }
        }));
        execute!(io::stdout(), EnableBracketedPaste)?;
        Ok(raw)
    }
}

impl Drop for Raw {
    fn drop(&mut self) {
        // These fail only if the terminal is gone.
        let _ =
            execute!(io::stdout(), EndSynchronizedUpdate, DisableBracketedPaste, ResetColor, Show);
        let _ = disable_raw_mode();
        if !std::thread::panicking() {
            drop(std::panic::take_hook());
        } else if let Ok(last) = LAST_PANIC.lock() {
            crate::ui::tell(&format!("\nagent {last}"));
        }
    }
}
