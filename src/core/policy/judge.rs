//! Weighs a call's effects against the mode and the rules.

use std::path::{Path, PathBuf};

use agent_tools::internal::PathPattern;
use agent_tools::{Confinement, Effect, Grant, HostPattern};

use super::rule::{Applies, Rule, Target};
use super::script::{Part, Script};
use super::{Decision, Mode, State, Verdict};

/// What a later session or git would run or obey, so a write here outlives the sandbox.
const PROTECTED_NAMES: [&str; 3] = [".git", ".agent", ".mcp.json"];
/// The same, where they are links to somewhere else.
const PROTECTED_PATHS: [&str; 6] =
    [".git", ".git/hooks", ".git/config", ".agent", ".agent/config.toml", ".mcp.json"];
/// Programs whose second word names what they do, so that "always" can cover its arguments.
const WITH_SUBCOMMANDS: [&str; 12] =
    ["git", "cargo", "npm", "pnpm", "yarn", "go", "make", "docker", "gh", "pip", "uv", "dotnet"];

pub(super) fn decide(state: &State, mode: Mode, tool: &str, effects: &[Effect]) -> Decision {
    let secrets = state.secrets.iter().map(|path| state.workspace.resolve(path)).collect();
    let mut judge =
        Judge { state, mode, tool, secrets, objections: Vec::new(), grant: Grant::default() };
    judge.grant.unreadable = judge.unreadable();
    judge.by_rules(&format!("the tool `{tool}`"), |rule| rule.names(tool));
    for effect in effects {
        match effect {
            Effect::Read { path, .. } => judge.read(path),
            Effect::Write { path, .. } => judge.write(path),
            Effect::Command { command, network, unsandboxed, no_sandbox, .. } => {
                judge.command(command, *network, *unsandboxed, no_sandbox.as_deref());
            }
            Effect::Fetch { host, .. } => judge.fetch(host),
            Effect::Send { channel, .. } => judge.send(channel),
            Effect::Delegate => {}
            _ if mode == Mode::FullAccess || judge.allowed(|rule| rule.names(tool)) => {}
            _ => judge.ask(format!("`{tool}` may do anything"), Some(tool.into())),
        }
    }

    let Judge { mut objections, grant, .. } = judge;
    let verdict =
        objections.iter().map(|objection| objection.verdict).max().unwrap_or(Verdict::Allow);
    objections.retain(|objection| objection.verdict == verdict);
    let mut reasons: Vec<_> =
        objections.iter().map(|objection| objection.reason.as_str()).collect();
    let mut remedy: Vec<_> = objections
        .iter()
        .map(|objection| objection.remedy.clone())
        .collect::<Option<_>>()
        .unwrap_or_default();
    reasons.dedup();
    remedy.dedup();
    Decision { verdict, reason: reasons.join("; "), remedy, grant }
}

struct Judge<'a> {
    state: &'a State,
    mode: Mode,
    tool: &'a str,
    secrets: Vec<PathBuf>,
    objections: Vec<Objection>,
    grant: Grant,
}

struct Objection {
    verdict: Verdict,
    reason: String,
    /// The allow rule that would remove it.
    remedy: Option<String>,
}

impl Judge<'_> {
    fn read(&mut self, path: &Path) {
        let shown = self.state.workspace.display(path);
        self.by_rules(&format!("reading {shown}"), |rule| rule.covers_read(path));
        if self.is_secret(path) && !self.allowed(|rule| rule.covers_read(path)) {
            self.ask(
                format!("{shown} may hold credentials"),
                Some(format!("read({})", literal(path))),
            );
        }
        // If the call runs, it was allowed to read just this.
        self.grant.unreadable.retain(|pattern| !pattern.matches(path));
    }

    fn write(&mut self, path: &Path) {
        let shown = self.state.workspace.display(path);
        // An edit shows the model what is in the file.
        self.by_rules(&format!("writing {shown}"), |rule| {
            rule.covers_write(path) || rule.covers_read(path)
        });
        let inside = self.state.workspace.contains(path);
        self.grant.outside_project |= !inside;
        match self.mode {
            Mode::FullAccess => {}
            Mode::ReadOnly => self.object(Verdict::Deny, "the mode is read-only".into(), None),
            _ if self.is_protected(path) || self.is_secret(path) => {
                self.ask(format!("{shown} is protected"), None)
            }
            _ if self.allowed(|rule| rule.covers_write(path)) => {}
            _ if !inside => self.ask(
                format!("{shown} is outside the project"),
                Some(format!("edit({})", literal(path))),
            ),
            Mode::Ask if !self.allowed(|rule| rule.names(self.tool)) => {
                self.ask("in ask mode each write asks".into(), Some("edit(**)".into()));
            }
            Mode::Ask | Mode::Auto => {}
        }
    }

    fn fetch(&mut self, host: &str) {
        self.by_rules(
            &format!("fetching from {host}"),
            |rule| matches!(&rule.target, Target::Host(pattern) if pattern.matches(host)),
        );
        self.grant.open_hosts.extend((self.mode == Mode::FullAccess).then(HostPattern::any));
        for (verdict, rule) in &self.state.rules {
            let Grant { open_hosts, closed_hosts, .. } = &mut self.grant;
            let hosts = if *verdict == Verdict::Allow { open_hosts } else { closed_hosts };
            hosts.extend(rule.hosts(self.tool));
        }
        if !self.grant.open_hosts.iter().any(|pattern| pattern.matches(host)) {
            // In a rule, a `*` would match far more than it does here.
            let remedy = (!host.contains('*')).then(|| format!("web_fetch({host})"));
            self.ask(format!("{host} is a new host"), remedy);
        }
    }

    fn send(&mut self, channel: &str) {
        self.by_rules(&format!("sending to {channel}"), |rule| rule.covers_channel(channel));
        match self.mode {
            Mode::FullAccess => {}
            Mode::ReadOnly => self.object(Verdict::Deny, "the mode is read-only".into(), None),
            _ if self.allowed(|rule| rule.covers_channel(channel) || rule.names(self.tool)) => {}
            _ => self.ask(
                format!("it sends a message to {channel}"),
                Some(format!("send_notify({channel})")),
            ),
        }
    }

    fn command(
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
        // The sandbox hides such files; without it, the command's own words are all there is to go by.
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

    fn unreadable(&self) -> Vec<PathPattern> {
        let ruled = self.restrictions().filter_map(|(_, rule)| match &rule.target {
            Target::Read(pattern) => Some(pattern.clone()),
            _ => None,
        });
        let secret =
            |path: &&PathBuf| self.is_secret(path) && !self.allowed(|rule| rule.covers_read(path));
        self.secrets.iter().filter(secret).map(PathPattern::exactly).chain(ruled).collect()
    }

    fn is_secret(&self, path: &Path) -> bool {
        self.mode != Mode::FullAccess && self.secrets.iter().any(|secret| path.starts_with(secret))
    }

    fn is_protected(&self, path: &Path) -> bool {
        let workspace = &self.state.workspace;
        let within =
            workspace.roots().iter().find_map(|root| path.strip_prefix(root).ok()).unwrap_or(path);
        let linked =
            workspace.roots().iter().flat_map(|root| PROTECTED_PATHS.map(|name| root.join(name)));
        // Some file systems ignore letter case.
        within.iter().any(|step| PROTECTED_NAMES.iter().any(|name| step.eq_ignore_ascii_case(name)))
            || linked
                .chain(self.state.protected.iter().cloned())
                .any(|guarded| path.starts_with(workspace.resolve(guarded)))
    }

    fn restrictions(&self) -> impl Iterator<Item = &(Verdict, Rule)> {
        self.state.rules.iter().filter(|(verdict, _)| *verdict != Verdict::Allow)
    }

    fn allowed(&self, matches: impl Fn(&Rule) -> bool) -> bool {
        self.state.rules.iter().any(|(verdict, rule)| *verdict == Verdict::Allow && matches(rule))
    }

    /// Objects to `what` in the name of the strictest rule that matches.
    fn by_rules(&mut self, what: &str, matches: impl Fn(&Rule) -> bool) {
        let strictest = self
            .restrictions()
            .filter(|(_, rule)| matches(rule))
            .max_by_key(|(verdict, _)| *verdict);
        if let Some((verdict, rule)) = strictest {
            let says = if *verdict == Verdict::Deny { "is denied by" } else { "asks, by" };
            self.object(*verdict, format!("{what} {says} the rule {}", rule.text), None);
        }
    }

    fn ask(&mut self, reason: String, remedy: Option<String>) {
        self.object(Verdict::Ask, reason, remedy);
    }

    fn object(&mut self, verdict: Verdict, reason: String, remedy: Option<String>) {
        self.objections.push(Objection { verdict, reason, remedy });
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

/// A path as a glob that matches only itself.
fn literal(path: &Path) -> String {
    let escaped = |character: char| {
        if "*?[]{}".contains(character) { format!("[{character}]") } else { character.into() }
    };
    path.to_string_lossy().chars().map(escaped).collect()
}
