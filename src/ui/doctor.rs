//! `agent doctor`: prints each finding as it comes, and how to mend it.

use std::io::{self, Write};

use crossterm::style::Color;

use super::report::{Report, json_line};
use super::wording::count;
use crate::app::Flags;
use crate::app::doctor::{self, Finding, Health};

const INDENT: usize = 10;

pub(super) async fn run(flags: &Flags, json: bool) -> io::Result<u8> {
    let (report, mut healths, mut last_check) = (Report::new(), Vec::new(), None);
    let mut printed = Ok(());
    doctor::examine(flags, |check, finding| {
        healths.push(finding.status);
        let opens = last_check.replace(check) != Some(check);
        if printed.is_ok() {
            printed = match json {
                true => json_line(&finding.as_json(check)),
                false => print(&report, opens.then_some(check), &finding),
            };
        }
    })
    .await;
    let of = |health| healths.iter().filter(|&&it| it == health).count();
    if !json && printed.is_ok() {
        let (faults, warnings) = (of(Health::Fault), of(Health::Warning));
        let summary = format!("{}, {}.", count(faults, "fault"), count(warnings, "warning"));
        printed = writeln!(io::stdout(), "\n{summary}");
    }
    match printed {
        // A fault counts even if the reader has left.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error),
        _ => Ok(u8::from(of(Health::Fault) > 0)),
    }
}

fn print(report: &Report, heading: Option<&str>, finding: &Finding) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    if let Some(heading) = heading {
        writeln!(stdout, "{}", report.paint(heading, Some(Color::Cyan)))?;
    }
    let (word, colour) = match finding.status {
        Health::Ok => ("ok", Color::Green),
        Health::Warning => ("warning", Color::Yellow),
        Health::Fault => ("fault", Color::Red),
    };
    let mend = finding.mend.as_ref().map(|mend| format!("\nTo mend: {mend}")).unwrap_or_default();
    let mut margin = report.paint(&format!("  {word:8}"), Some(colour));
    for row in report.wrapped(&format!("{}{mend}", finding.message), INDENT) {
        writeln!(stdout, "{}{row}", std::mem::replace(&mut margin, " ".repeat(INDENT)))?;
    }
    Ok(())
}
