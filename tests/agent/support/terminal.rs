//! The executable on a real pseudo-terminal, seen through a terminal emulator.

use std::io::{Read, Write};
use std::sync::{Arc, Mutex};

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};

use super::{Project, Server, eventually};

pub(crate) struct Terminal {
    master: Box<dyn MasterPty + Send>,
    keyboard: Box<dyn Write + Send>,
    child: Box<dyn Child + Send + Sync>,
    output: Arc<Mutex<Vec<u8>>>,
    columns: u16,
    rows: u16,
    modes_at_start: String,
}

impl Terminal {
    pub(crate) fn open(project: &Project, server: &Server, columns: u16, args: &[&str]) -> Self {
        let model = ["--model", "openai-compatible/test", "--base-url", &server.url()];
        Self::start(project, (columns, 24), &[&model, args].concat(), &[])
    }

    /// With no model named, and further variables.
    pub(crate) fn start(
        project: &Project,
        (columns, rows): (u16, u16),
        args: &[&str],
        variables: &[(&str, &str)],
    ) -> Self {
        let pty = native_pty_system()
            .openpty(PtySize { rows, cols: columns, ..PtySize::default() })
            .unwrap();
        let modes_at_start = format!("{:?}", pty.master.get_termios().unwrap().local_flags);
        let mut command = CommandBuilder::new(env!("CARGO_BIN_EXE_agent"));
        command.env_clear();
        project.environment().into_iter().for_each(|(name, value)| command.env(name, value));
        command.env("TERM", "xterm-256color");
        command.cwd(project.path(""));
        variables.iter().for_each(|(name, value)| command.env(name, value));
        command.args(args);
        let child = pty.slave.spawn_command(command).unwrap();

        let output = Arc::new(Mutex::new(Vec::new()));
        let (mut reader, sink) = (pty.master.try_clone_reader().unwrap(), output.clone());
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(count @ 1..) = reader.read(&mut buffer) {
                sink.lock().unwrap().extend_from_slice(&buffer[..count]);
            }
        });
        Self {
            keyboard: pty.master.take_writer().unwrap(),
            master: pty.master,
            child,
            output,
            columns,
            rows,
            modes_at_start,
        }
    }

    pub(crate) fn press(&mut self, keys: &str) -> &mut Self {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
        self
    }

    pub(crate) fn raw_output(&self) -> String {
        String::from_utf8_lossy(&self.output.lock().unwrap()).into()
    }

    pub(crate) fn emulator(&self) -> vt100::Parser {
        let mut parser = vt100::Parser::new(
            self.rows.try_into().unwrap(),
            self.columns.try_into().unwrap(),
            10_000,
        );
        // As a terminal does, show no frame before its end has come.
        let output = self.raw_output();
        let open = output.rfind("\x1b[?2026h").filter(|&at| !output[at..].contains("\x1b[?2026l"));
        parser.process(&output.as_bytes()[..open.unwrap_or(output.len())]);
        parser
    }

    /// The scrollback, then the screen.
    pub(crate) fn text(&self) -> String {
        let mut emulator = self.emulator();
        let screen = emulator.screen_mut();
        screen.set_scrollback(usize::MAX);
        let mut rows = Vec::new();
        for back in (1..=screen.scrollback()).rev() {
            screen.set_scrollback(back);
            rows.extend(screen.rows(0, self.columns).next());
        }
        screen.set_scrollback(0);
        rows.extend(screen.rows(0, self.columns));
        rows.join("\n")
    }

    #[track_caller]
    pub(crate) fn wait_for(&mut self, text: &str) -> &mut Self {
        assert!(
            eventually(|| self.text().contains(text)),
            "{text:?} never appeared:\n{}",
            self.text()
        );
        self
    }

    #[track_caller]
    pub(crate) fn wait_until_gone(&mut self, text: &str) -> &mut Self {
        assert!(eventually(|| !self.text().contains(text)), "{text:?} stays:\n{}", self.text());
        self
    }

    /// Waits until no run is under way.
    #[track_caller]
    pub(crate) fn wait_for_rest(&mut self) -> &mut Self {
        self.wait_until_gone("Esc to stop").wait_until_gone("Enter steers")
    }

    pub(crate) fn pid(&self) -> u32 {
        self.child.process_id().unwrap()
    }

    /// Waits for the exit.
    #[track_caller]
    pub(crate) fn status(&mut self) -> u32 {
        let ended = eventually(|| self.child.try_wait().unwrap().is_some());
        assert!(ended, "still open:\n{}", self.text());
        self.child.wait().unwrap().exit_code()
    }

    /// Waits for the exit, and checks that the terminal is as it was found.
    #[track_caller]
    pub(crate) fn exits(&mut self, status: u32) {
        assert_eq!(self.status(), status, "{}", self.text());
        assert_eq!(
            format!("{:?}", self.master.get_termios().unwrap().local_flags),
            self.modes_at_start
        );
        let restored = |screen: &vt100::Screen| !screen.bracketed_paste() && !screen.hide_cursor();
        assert!(eventually(|| restored(self.emulator().screen())));
        assert!(!self.emulator().screen().alternate_screen());
        let count = |sequence| self.raw_output().matches(sequence).count();
        assert_eq!(count("\x1b[>1u"), count("\x1b[<1u"), "keyboard modes");
        assert_eq!(count("\x1b[?1004h"), count("\x1b[?1004l"), "focus reports");
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            let _ = self.child.kill();
        }
    }
}
