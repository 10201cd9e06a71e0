//! Having the model run commands, as either kind of user, and seeing whether their processes live.

use std::fs::File;
use std::process::Command;

use serde_json::{Value, json};

use super::{Output, Project, Reply, Server};

/// Programs that start the agent as root and as an ordinary user, whoever runs the tests.
pub(crate) fn both_users() -> [&'static [&'static str]; 2] {
    let is_root = Command::new("id").arg("-u").output().unwrap().stdout == b"0\n";
    let ordinary = &["unshare", "--map-user=1000", "--map-group=1000"];
    if is_root { [&["env"], ordinary] } else { [&["unshare", "--map-root-user"], &["env"]] }
}

pub(crate) fn bash(command: impl Into<String>) -> (&'static str, Value) {
    ("bash", json!({ "command": command.into() }))
}

/// One reply for each call, then an answer.
pub(crate) fn one_by_one(calls: &[(&str, Value)]) -> Server {
    let replies = calls.iter().map(|(name, args)| Reply::call(name, args.clone()));
    Server::script(replies.chain([Reply::text("done")]))
}

impl Project {
    /// Each call's result, with the agent started through `launcher`.
    #[track_caller]
    pub(crate) fn call_through(
        &self,
        launcher: &[&str],
        flags: &[&str],
        calls: &[(&str, Value)],
    ) -> Vec<(String, bool)> {
        let server = one_by_one(calls);
        let (agent, mut launched) =
            (self.command(&server), self.isolated(Command::new(launcher[0])));
        launched.args(&launcher[1..]).arg(agent.get_program()).args(agent.get_args());
        let results = Output::of(launched.args(flags).args(["--json", "go"])).exits(0).results();
        assert_eq!(results.len(), calls.len());
        results
    }

    /// Runs `script` in the project, as the user would: outside the agent.
    #[track_caller]
    pub(crate) fn sh(&self, script: &str) -> String {
        Output::of(self.isolated(Command::new("sh")).args(["-ec", script])).exits(0).stdout
    }

    /// Makes the project a repository with one commit.
    pub(crate) fn git_init(&self) -> &Self {
        self.write("../home/.gitconfig", "[user]\nname = Test\nemail = test@example.invalid\n");
        self.sh("git init -q -b main; mkdir -p .git/hooks; git add -A; git commit -qm first");
        self
    }

    /// Whether any process that came after [`HOLD`] lives. Ids differ inside the sandbox; locks do not.
    pub(crate) fn is_held(&self) -> bool {
        File::open(self.path("held")).unwrap().try_lock().is_err()
    }
}

/// Takes a lock that every later process of the command inherits.
pub(crate) const HOLD: &str = "exec 9>held; flock 9;";

#[track_caller]
pub(crate) fn assert_all_succeed(results: &[(String, bool)]) {
    assert!(results.iter().all(|(_, is_error)| !is_error), "{results:#?}");
}
