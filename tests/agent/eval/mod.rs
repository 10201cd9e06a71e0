//! `agent eval`, on tasks that the tests write and on those that are shipped.

mod diagnostics;
mod isolation;
mod resuming;
mod scoring;
mod tasks;

use std::process::Command;

use serde_json::Value;

use crate::support::{Output, Project, Received, Reply, Server};

const SAYS_YES: &str = r#"grep -q yes "$ANSWER_FILE""#;

impl Project {
    /// A task in `tasks/`, with one starting file.
    fn task(&self, name: &str, prompt: &str, check: &str) -> &Self {
        let manifest = format!("prompt = '''{prompt}'''\ncheck = '''{check}'''\n");
        self.write(&format!("tasks/{name}/task.toml"), manifest)
            .write(&format!("tasks/{name}/files/start.txt"), "start\n")
    }

    fn add_to_task(&self, name: &str, lines: &str) -> &Self {
        let file = format!("tasks/{name}/task.toml");
        self.write(&file, self.read(&file) + lines)
    }

    fn eval_command(&self, server: &Server, args: &[&str]) -> Command {
        let mut command = self.bare();
        command.args(["eval", "tasks", "--base-url", &server.url()]).args(args);
        if !args.contains(&"--model") {
            command.args(["--model", "openai-compatible/test"]);
        }
        command
    }

    fn eval(&self, server: &Server, args: &[&str]) -> Output {
        Output::of(&mut self.eval_command(server, args))
    }

    /// The JSON report of an evaluation in which every run gets a score.
    #[track_caller]
    fn report(&self, server: &Server, args: &[&str]) -> Value {
        self.eval(server, &[args, &["--json"]].concat()).exits(0).json()
    }

    fn leaves_nothing_in_temp(&self) -> bool {
        self.beside("tmp").read_dir().unwrap().next().is_none()
    }
}

impl Output {
    fn json(&self) -> Value {
        self.stdout.parse().unwrap()
    }
}

fn prompt(request: &Received) -> &str {
    request.messages()[0]["content"].as_str().unwrap()
}

fn is_first(request: &Received) -> bool {
    !request.roles().contains(&"assistant")
}

/// Answers with the prompt.
fn parrot() -> Server {
    Server::new(|request| Reply::text(prompt(request)))
}

fn statuses(report: &Value) -> Vec<&str> {
    report["runs"].as_array().unwrap().iter().map(|run| run["status"].as_str().unwrap()).collect()
}
