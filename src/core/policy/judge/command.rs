//! Weighs a shell command: where it runs, and each of its parts against the rules.

use std::path::PathBuf;

use agent_tools::Confinement;

use super::{Judge, literal};
use crate::core::policy::rule::{Applies, Rule, Target};
use crate::core::policy::script::{Part, Script};
use crate::core::policy::{Mode, Verdict};

/// Programs whose second word names what they do, so that "always" can cover its arguments.
const WITH_SUBCOMMANDS: [&str; 12] =
    ["git", "cargo", "npm", "pnpm", "yarn", "go", "make", "docker", "gh", "pip", "uv", "dotnet"];

impl Judge<'_> {
    pub(super) fn command(
        &mut self,
        command: &str,
        network: bool,
        unsandboxed: bool,
        no_sandbox: Option<&str>,
    ) {
        let mode = self.mode;
        let unconfined = mode == Mode::FullAccess || unsandboxed || no_sandbox.is_some();
        self.grant.network = network || self.state.open_network;
        self.grant.confinement = match mode {
            _ if unconfined => Confinement::Unsandboxed,
            Mode::ReadOnly => Confinement::ReadOnly,
            _ => Confinement::Project,
        };
        if network {
            self.exception("network", "it asks for the network", self.state.open_network);
        }
        if unsandboxed && mode == Mode::ReadOnly {
            self.object(
                Verdict::Deny,
                "in read-only mode no command leaves the sandbox".into(),
                None,
            );
        } else if unsandboxed {
            self.exception("unsandboxed", "it asks to run outside the sandbox", false);
        }

        let must_be_allowed = match (mode, no_sandbox) {
            (Mode::FullAccess, _) | (Mode::Auto | Mode::ReadOnly, None) => None,
            (Mode::ReadOnly, Some(_)) => return self.unguarded_in_read_only(command),
            (_, Some(_)) => Some("there is no sandbox here, so each command asks"),
            (Mode::Ask, None) => Some("in ask mode each command asks"),
        };
        let must_be_allowed =
            must_be_allowed.filter(|_| !self.allowed(|rule| rule.names(self.tool)));
        // With nothing to judge it by, a command need not even be parsed.
        if must_be_allowed.is_some() || self.restrictions().next().is_some() {
            let script = Script::parse(command);
            self.restrict(&script, unconfined);
            must_be_allowed.inspect(|reason| self.require_allowed(&script, reason));
        }
    }

    fn unguarded_in_read_only(&mut self, command: &str) {
        self.restrict(&Script::parse(command), true);
        self.ask("there is no sandbox here to keep this command from writing".into(), None);
    }

    /// `network` or `unsandboxed`.
    fn exception(&mut self, name: &str, reason: &str, granted: bool) {
        self.by_rules(&format!("`{name}`"), |rule| rule.names(name));
        let named = |rule: &Rule| rule.text.eq_ignore_ascii_case(name);
        if !granted && self.mode != Mode::FullAccess && !self.allowed(named) {
            self.ask(reason.into(), Some(name.into()));
        }
    }

    fn restrict(&mut self, script: &Script, unconfined: bool) {
        let workspace = &self.state.workspace;
        let restricting =
            |fits: fn(&Target) -> bool| self.restrictions().any(|(_, rule)| fits(&rule.target));
        let unknown_command =
            script.opaque && restricting(|target| matches!(target, Target::Command(_)));
        let unknown_file =
            script.writes.iter().any(|word| script.places(word, workspace).is_none())
                && restricting(|target| matches!(target, Target::Write(_)));
        if unknown_command || unknown_file {
            self.ask(
                "part of it is known only when it runs, so the rules cannot judge it".into(),
                None,
            );
        }
        for part in &script.parts {
            let text = part.text();
            self.by_rules(&format!("`{text}`"), |rule| rule.restricts(part) == Applies::Yes);
            let doubtful =
                self.restrictions().find(|(_, rule)| rule.restricts(part) == Applies::Perhaps);
            if let Some((_, rule)) = doubtful {
                self.ask(format!("`{text}` may fall under the rule {}", rule.text), None);
            }
        }
        for target in &script.writes {
            let paths = script
                .places(target, workspace)
                .unwrap_or_else(|| vec![workspace.resolve(&target.text)]);
            self.by_rules(&format!("writing {}", target.text), |rule| {
                paths.iter().any(|path| rule.covers_write(path))
            });
        }
        // The sandbox hides such files; without it, the command's own words are all there is to go
        // by.
        let arguments =
            script.parts.iter().flat_map(|part| part.words.iter().skip(1)).filter(|_| unconfined);
        for source in script.reads.iter().chain(arguments) {
            let paths = script
                .places(source, workspace)
                .unwrap_or_else(|| vec![workspace.resolve(&source.text)]);
            self.by_rules(&format!("reading {}", source.text), |rule| {
                paths.iter().any(|path| rule.covers_read(path))
            });
        }
    }

    fn require_allowed(&mut self, script: &Script, reason: &str) {
        if script.opaque || script.parts.is_empty() {
            self.ask(reason.into(), None);
        }
        for part in &script.parts {
            if !self.allowed(|rule| rule.allows(part)) {
                self.ask(reason.into(), command_rule(part));
            }
        }
        for target in &script.writes {
            let paths = script.places(target, &self.state.workspace);
            let allowed = |path: &PathBuf| {
                !self.is_protected(path) && self.allowed(|rule| rule.covers_write(path))
            };
            if !paths.as_ref().is_some_and(|paths| paths.iter().all(allowed)) {
                let remedy = if let Some([only]) = paths.as_deref() {
                    Some(format!("edit({})", literal(only)))
                } else {
                    None
                };
                self.ask(format!("it writes {}", target.text), remedy);
            }
        }
    }
}

/// A narrow rule for `part`: its subcommand with any arguments, or else just this command.
fn command_rule(part: &Part) -> Option<String> {
    match &part.words[..] {
        [program, action, ..]
            if part.assignments.is_empty()
                && WITH_SUBCOMMANDS.contains(&program.text.as_str())
                && action.text.chars().all(|letter| letter.is_ascii_alphabetic()) =>
        {
            Some(format!("bash({} {} *)", program.text, action.text))
        }
        // In a rule, a `*` would match far more than it does here.
        _ => Some(part.text())
            .filter(|text| !text.contains(['*', '\n']))
            .map(|text| format!("bash({text})")),
    }
}
