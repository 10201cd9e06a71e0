//! Draws finished lines once, into scrollback, and redraws the live region below them. ratatui's
//! own inline viewport has a fixed height, hence this driver.

use std::io::{self, Write};

use crossterm::cursor::{Hide, MoveToColumn, MoveUp, Show};
use crossterm::queue;
use crossterm::style::{Print, PrintStyledContent};
use crossterm::terminal::{self, BeginSynchronizedUpdate, Clear, ClearType, EndSynchronizedUpdate};
use ratatui::backend::IntoCrossterm;
use ratatui::text::Line;

/// The redrawn part: rows that each fit the width, and the caret's row and column among them.
#[derive(Default)]
pub(super) struct Live {
    pub(super) rows: Vec<Line<'static>>,
    pub(super) caret: (usize, usize),
}

pub(super) struct Screen {
    size: (u16, u16),
    /// The widths of the live rows above the caret, and the caret's column.
    above_caret: Vec<usize>,
    caret_column: usize,
}

impl Screen {
    pub(super) fn new() -> Self {
        Self { size: (80, 24), above_caret: Vec::new(), caret_column: 0 }
    }

    pub(super) fn measure(&mut self) {
        self.size = terminal::size()
            .ok()
            .filter(|&(columns, rows)| columns > 0 && rows > 0)
            .unwrap_or(self.size);
    }

    /// One short of the terminal's, since erasing after a full row would take its last cell.
    pub(super) fn width(&self) -> usize {
        usize::from(self.size.0 - 1).max(1)
    }

    pub(super) fn height(&self) -> usize {
        self.size.1.into()
    }

    pub(super) fn draw(&mut self, finished: Vec<Line>, live: Live) -> io::Result<()> {
        let mut frame = Vec::new();
        queue!(frame, BeginSynchronizedUpdate, Hide, MoveToColumn(0))?;
        // A terminal that has narrowed has wrapped the old rows again.
        let columns = usize::from(self.size.0);
        let old_rows: usize =
            self.above_caret.iter().map(|width| width.div_ceil(columns).max(1)).sum();
        move_up(&mut frame, old_rows + self.caret_column / columns)?;

        // Rows are overwritten, not cleared first: that flickers, and tmux copies a cleared screen
        // into its history.
        for (index, line) in finished.iter().chain(&live.rows).enumerate() {
            if index > 0 {
                queue!(frame, Clear(ClearType::UntilNewLine), Print("\r\n"))?;
            }
            for span in &line.spans {
                let style = line.style.patch(span.style).into_crossterm();
                queue!(frame, PrintStyledContent(style.apply(&span.content)))?;
            }
        }
        queue!(frame, Clear(ClearType::FromCursorDown))?;

        let (row, column) = live.caret;
        move_up(&mut frame, live.rows.len().saturating_sub(row + 1))?;
        queue!(frame, MoveToColumn(column as u16), Show, EndSynchronizedUpdate)?;
        self.above_caret = live.rows.iter().take(row).map(Line::width).collect();
        self.caret_column = column;
        let mut stdout = io::stdout().lock();
        stdout.write_all(&frame)?;
        stdout.flush()
    }

    /// Leaves the finished lines, with the cursor on a clean row below them.
    pub(super) fn close(&mut self, finished: Vec<Line>) -> io::Result<()> {
        self.draw(finished, Live { rows: vec![Line::default()], caret: (0, 0) })
    }
}

fn move_up(frame: &mut Vec<u8>, rows: usize) -> io::Result<()> {
    // To a terminal, a move by none is a move by one.
    if rows == 0 { Ok(()) } else { queue!(frame, MoveUp(rows as u16)) }
}
