//! Conversations that outgrow the window.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;

use crate::support::{Output, Project, Received, Reply, Response, Server, assert_has};

const RULE: &str = "Leave the migrations alone, whatever happens.";

fn is_summary(request: &Received) -> bool {
    request.body["tools"].is_null()
}

fn with_window(tokens: usize) -> Project {
    let project = Project::new();
    project.config(format!("[models.\"openai-compatible/test\"]\ncontext = {tokens}"));
    project
}

/// A model that makes `steps` calls, behind a server that takes `window` tokens of four bytes.
fn worker(
    window: usize,
    steps: usize,
    call: impl Fn(usize) -> Reply + Send + Sync + 'static,
) -> Server {
    let done = AtomicUsize::new(0);
    Server::new(move |request| {
        request.assert_valid_history();
        if request.text.len() / 4 > window {
            let message = format!("This model's maximum context length is {window} tokens.");
            return Response::raw(400, json!({ "error": { "message": message } }).to_string());
        }
        match is_summary(request) {
            true => Reply::text("SUMMARY of the work."),
            false => Some(done.fetch_add(1, Ordering::Relaxed))
                .filter(|&step| step < steps)
                .map_or(Reply::text("finished"), &call),
        }
        .into()
    })
}

fn read(step: usize) -> Reply {
    Reply::text(format!("Step {step}. {}", "I am still at it. ".repeat(10)))
        .and("read", json!({ "path": "data", "offset": step + 1 }))
}

fn all(server: &Server) -> Vec<Received> {
    (0..server.count()).map(|index| server.request(index)).collect()
}

fn reasons(output: &Output) -> Vec<String> {
    output
        .events_of("compaction_start")
        .iter()
        .map(|event| event["reason"].as_str().unwrap().into())
        .collect()
}

#[test]
fn a_thousand_steps_pass_through_a_small_window_with_the_rules_intact_in_flat_memory() {
    let project = with_window(16_000);
    project
        .write("data", "some line of data\n".repeat(1_100))
        .write("AGENTS.md", "Use tabs.")
        .write("sub/AGENTS.md", "Sub rule.");
    let peaks = std::sync::Arc::new(std::sync::Mutex::new((0, Vec::<u64>::new())));
    let measured = peaks.clone();
    let server = worker(16_000, 1_000, move |step| {
        let (pid, peaks) = &mut *measured.lock().unwrap();
        if cfg!(target_os = "linux") && [200, 999].contains(&step) {
            let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
            peaks.push(
                status
                    .split("RssAnon:")
                    .nth(1)
                    .unwrap()
                    .split_whitespace()
                    .next()
                    .unwrap()
                    .parse()
                    .unwrap(),
            );
        }
        let page = json!({ "path": "data", "offset": step + 1, "limit": 100 });
        if step == 0 {
            Reply::call("ls", json!({ "path": "sub" }))
        } else {
            Reply::text("Still at it. ".repeat(20)).and("read", page)
        }
    });
    let child = project.command(&server).args(["--max-steps", "1001", RULE]).spawn().unwrap();
    peaks.lock().unwrap().0 = child.id();
    assert_eq!(Output::from(child.wait_with_output().unwrap()).exits(0).stdout, "finished\n");

    let requests = all(&server);
    assert!(
        requests.iter().all(|request| request.text.len() / 4 <= 16_000),
        "the window never filled"
    );
    assert!((1..100).contains(&requests.iter().filter(|request| is_summary(request)).count()));
    for kept in [RULE, "Use tabs.", "Sub rule.", "SUMMARY of the work.", "read: data"] {
        assert_eq!(requests.last().unwrap().text.matches(kept).count(), 1, "{kept}");
    }
    if let [early, late] = peaks.lock().unwrap().1[..] {
        assert!(late < early + 1_500, "{early} kB grew to {late} kB");
    }
}

#[test]
fn old_output_is_shed_before_anything_is_summarized() {
    let project = with_window(16_000);
    project.write("data", "some line of data\n".repeat(500));
    let server = worker(16_000, 8, read);
    let output = project.run(&server, &["--json", RULE]).exits(0);
    assert_eq!(reasons(&output), ["threshold"]);
    assert!(!all(&server).iter().any(is_summary));
    assert!(
        server.request(8).text.contains("Step 0.") && server.request(8).text.contains("Old output")
    );
}

#[test]
fn one_huge_result_is_trimmed_once() {
    let project = with_window(8_000);
    project.write("data", format!("START\n{}END\n", "some line of data, and more\n".repeat(1_500)));
    let server = worker(8_000, 6, |step| {
        if step == 0 { read(0) } else { Reply::call("ls", json!({ "depth": step })) }
    });
    assert_eq!(reasons(&project.run(&server, &["--json", RULE]).exits(0)), ["threshold"]);
    assert!(
        ["START", "were cut here", "END"]
            .iter()
            .all(|part| server.request(1).last().contains(part))
    );
}

#[test]
fn an_overflow_teaches_the_real_window_for_good() {
    let project = Project::new();
    project.write("data", "some line of data\n".repeat(500));
    let server = worker(12_000, 40, read);
    let reasons = reasons(&project.run(&server, &["--json", RULE]).exits(0));
    assert!(
        reasons[0] == "overflow" && reasons[1..].iter().all(|reason| reason == "threshold"),
        "{reasons:?}"
    );
    assert_has(project.run(&server, &["-c", "/context"]).exits(0).stdout, "of 12000 tokens");
}

#[test]
fn a_history_of_several_windows_is_summarized_in_requests_that_fit_and_a_failure_loses_nothing() {
    let (project, talker) = (
        Project::new(),
        Server::new(|request| {
            Reply::text(format!("Reply {}. {}", request.index, "word ".repeat(2_000)))
        }),
    );
    for prompt in [RULE, "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth"] {
        project.run(&talker, &["-c", prompt]).exits(0);
    }
    for failure in [Response::raw(400, "no"), Reply::text(" ").into()] {
        let failing = Server::new(move |_| failure.clone());
        assert_has(project.run(&failing, &["-c", "/compact"]).exits(1).stderr, "summary failed");
    }
    project.run(&talker, &["-c", "ninth"]).exits(0);
    assert_has(talker.request(8).text, "Reply 0.");

    project.config("[models.\"openai-compatible/test\"]\ncontext = 8000");
    let server = worker(8_000, 0, read);
    project.run(&server, &["-c", "tenth"]).exits(0);
    let requests = all(&server);
    let (last, summaries) = requests.split_last().unwrap();
    assert!(
        summaries.len() > 2
            && summaries
                .iter()
                .all(|request| is_summary(request) && request.text.len() / 4 < 8_000)
    );
    assert!((0..8).all(|reply| {
        summaries.iter().any(|request| request.text.contains(&format!("Reply {reply}.")))
    }));
    assert!(last.text.contains(RULE) && last.text.contains("ninth") && last.last() == "tenth");
    assert_has(std::fs::read_to_string(&project.logs()[0]).unwrap(), "Reply 0.");
}

#[test]
fn compacting_by_hand_takes_a_focus_and_leaves_no_stale_signature() {
    let project = Project::new();
    let server = Server::new(|request| match request.index {
        0 | 1 => Reply::call("ls", json!({ "depth": request.index + 1 })).thinking("hm"),
        index => Reply::text(format!("text {index}")).thinking("hm"),
    });
    let run = |prompt| {
        let flags = [
            "-c",
            "-p",
            "--model",
            "anthropic/claude-opus-5-5",
            "--base-url",
            &server.origin,
            prompt,
        ];
        Output::of(project.bare().env("ANTHROPIC_API_KEY", "key").args(flags)).exits(0);
        server.request(server.count() - 1).text
    };
    run(RULE);
    assert!(run("resumed").contains("sig_0"), "a resume alone keeps the prefix");
    assert_has(run("/compact the parser"), "the parser");
    let compacted = run("next");
    assert!(
        compacted.contains(RULE) && compacted.contains("text 4") && !compacted.contains("sig_"),
        "{compacted}"
    );
    assert_has(run("again"), "sig_5");
}

#[test]
fn too_many_bytes_shed_the_older_images() {
    let mut png = std::io::Cursor::new(Vec::new());
    image::GrayImage::new(4, 4).write_to(&mut png, image::ImageFormat::Png).unwrap();
    let project = Project::new();
    (0..40).for_each(|shot| _ = project.write(&format!("{shot}.png"), png.get_ref()));
    let images = |request: &Received| request.text.matches("data:image").count();
    let server = Server::new(move |request| {
        match request.roles().iter().filter(|role| **role == "tool").count() {
            _ if images(request) > 30 => Response::raw(413, "Request Entity Too Large"),
            40 => Reply::text("finished").into(),
            shot => Reply::call("read", json!({ "path": format!("{shot}.png") })).into(),
        }
    });
    assert_eq!(reasons(&project.run(&server, &["--json", "look"]).exits(0)), ["images"]);
    assert_eq!(images(&server.request(server.count() - 1)), 13);
}

#[test]
fn the_providers_count_is_heeded_when_it_is_high_and_doubted_when_it_is_low() {
    let counted = |tokens: u64| {
        let choice = json!({ "delta": { "content": "fine" }, "finish_reason": "stop" });
        Server::new(move |_| {
            Response::events([json!({ "choices": [choice], "usage": { "prompt_tokens": tokens } })])
        })
    };
    let project = Project::new();
    assert_has(
        project.run(&counted(4_096), &[&"word ".repeat(9_600)]).exits(0).stderr,
        "OLLAMA_CONTEXT_LENGTH",
    );
    project.run(&counted(120_000), &["-c", "two"]).exits(0);
    assert_eq!(
        reasons(&project.run(&counted(100), &["-c", "--json", "three"]).exits(0)),
        ["threshold"]
    );
}

#[test]
fn an_overflow_that_nothing_can_mend_ends_the_run_and_not_the_session() {
    let (project, server) = (Project::new(), worker(9_000, 0, read));
    assert_has(project.run(&server, &[&"word ".repeat(20_000)]).exits(1).stderr, "context");
    assert_eq!(project.run(&server, &["-c", "just say hello"]).exits(0).stdout, "finished\n");
}

#[test]
fn even_a_short_history_gets_smaller_when_it_is_refused_or_on_request() {
    let project = Project::new();
    project.write("data", "some line of data\n".repeat(500));
    let refusal = Response::raw(
        400,
        r#"{"error":{"message":"This model's maximum context length is 128000 tokens."}}"#,
    );
    let server = Server::script([read(0).sent(), refusal, Reply::text("finished").sent()]);
    project.run(&server, &[RULE]).exits(0);
    assert!(server.request(2).text.len() < server.request(1).text.len() - 2_000);

    let server = Server::script(["A long answer.", "SUMMARY", "fine"].map(Reply::text));
    for args in [&[RULE][..], &["-c", "/compact"], &["-c", "next"]] {
        project.run(&server, args).exits(0);
    }
    let last = server.request(2).text;
    assert!(last.contains(RULE) && last.contains("SUMMARY") && !last.contains("A long answer."));
}

#[test]
fn an_overflow_in_the_first_turn_is_summarized_whole() {
    let huge = Reply::call(
        "write",
        json!({ "path": "big", "content": "some line of data\n".repeat(4_000) }),
    );
    for call in [huge, Reply::call("read", json!({ "path": "note.txt" }))] {
        let refusal = Response::raw(400, "This model's maximum context length is 16000 tokens.");
        let server = Server::script([
            call.sent(),
            refusal,
            Reply::text("SUMMARY").sent(),
            Reply::text("finished").sent(),
        ]);
        assert_eq!(Project::new().run(&server, &[RULE]).exits(0).stdout, "finished\n");
        assert!(is_summary(&server.request(2)) && server.request(3).text.contains(RULE));
    }
}

#[test]
fn a_named_window_that_keeps_being_wrong_is_not_believed() {
    let (project, steps) = (Project::new(), AtomicUsize::new(0));
    project.write("data", "some line of data\n".repeat(300));
    let server = Server::new(move |request| match request.text.len() {
        40_000.. => Response::raw(400, "This model's maximum context length is 128000 tokens."),
        _ if is_summary(request) => Reply::text("SUMMARY").sent(),
        _ => Some(steps.fetch_add(1, Ordering::Relaxed))
            .filter(|&step| step < 30)
            .map_or(Reply::text("finished"), read)
            .sent(),
    });
    let reasons = reasons(&project.run(&server, &["--json", RULE]).exits(0));
    assert_eq!(reasons.iter().filter(|reason| *reason == "overflow").count(), 2);
}
