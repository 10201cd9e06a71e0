//! `send_notify`, on servers that answer as each service is documented to.

use serde_json::{Value, json};

use super::{assert_never_shown, check, run};
use crate::support::{Project, Response, Server, assert_has};

const TOKEN: &str = "hook-s3cret";
const ALLOW: [&str; 2] = ["--allow", "send_notify(team)"];

fn send(kind: &str, server: &Server, flags: &[&str], messages: &[&str]) -> Vec<(String, bool)> {
    let project = Project::new();
    project.config(format!(
        "[assistant.channels.Team]\nkind = '{kind}'\nurl_env = 'HOOK'\nsecret = 'sign-s3cret'"
    ));
    let calls: Vec<_> =
        messages.iter().map(|message| ("send_notify", json!({ "message": message }))).collect();
    let output = run(&project, &[("HOOK", &format!("{}/{TOKEN}", server.origin))], flags, &calls);
    assert_never_shown(&project, &output, "s3cret");
    output.results()
}

#[test]
fn each_service_gets_its_own_body_and_its_refusal_is_reported() {
    let text = "a <b> 好";
    let cases: [(_, _, Value, _, _); 6] = [
        ("slack", "/text", "a &lt;b&gt; 好".into(), "ok", (404, "no_service")),
        (
            "discord",
            "/allowed_mentions/parse",
            json!([]),
            r#"{"id":"1"}"#,
            (429, r#"{"retry_after":1.5}"#),
        ),
        (
            "feishu",
            "/content/text",
            text.into(),
            r#"{"code":0}"#,
            (200, r#"{"code":19021,"msg":"sign"}"#),
        ),
        (
            "DingTalk",
            "/text/content",
            text.into(),
            r#"{"errcode":0}"#,
            (200, r#"{"errcode":310000}"#),
        ),
        ("wecom", "/text/content", text.into(), r#"{"errcode":0}"#, (200, r#"{"errcode":93000}"#)),
        ("webhook", "/text", text.into(), "", (200, r#"{"ok":false}"#)),
    ];
    for (kind, field, expected, accepted, (status, refusal)) in cases {
        let server = Server::script([Response::raw(status, refusal), Response::raw(200, accepted)]);
        let results = send(kind, &server, &ALLOW, &[text; 3]);
        check(&results[0], true, &format!("Not sent to Team: it answered {status} ({refusal})"));
        check(&results[1], false, "Sent to Team.");
        check(&results[2], false, "not sent again");
        let request = server.request(1);
        assert_eq!((server.count(), request.body.pointer(field)), (2, Some(&expected)), "{kind}");
        assert_eq!(request.body["sign"].is_string(), kind == "feishu");
        assert_eq!(request.path.contains("&sign="), kind == "DingTalk");
    }
}

#[test]
fn a_message_that_may_have_arrived_is_never_repeated() {
    let answers = [
        Response::raw(502, format!("Cannot POST /{TOKEN}")),
        Response::raw(307, "").header("location", "/again"),
        Response::raw(200, "<html>a login page"),
    ];
    for answer in answers {
        let server = Server::script([answer]);
        let results = send("wecom", &server, &ALLOW, &["hello", "hello"]);
        (0..2).for_each(|at| check(&results[at], true, "may or may not have reached"));
        assert_eq!(server.count(), 1);
    }
}

#[test]
fn sending_needs_leave_and_a_message_that_fits() {
    let server = Server::new(|_| Response::raw(200, "{}"));
    for (flags, message, part) in [
        (&[][..], "hi", "needs approval"),
        (&["--allow", "send_notify(other)"], "hi", "needs approval"),
        (&["--allow", "send_notify", "--mode", "read-only"], "hi", "read-only"),
        (&["--deny", "send_notify(team)", "--mode", "full-access"], "hi", "denied by"),
        (&[], &"x".repeat(2_001), "at most 2,000 characters"),
    ] {
        check(&send("discord", &server, flags, &[message])[0], true, part);
    }
    assert_eq!(server.count(), 0);
    check(&send("discord", &server, &["--mode", "full-access"], &["hi"])[0], false, "Sent");
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "the stand-in is for notify-send")]
fn the_desktop_is_one_channel_among_several() {
    use std::os::unix::fs::PermissionsExt;
    let project = Project::new();
    project.config("[assistant.channels.desktop]\n[assistant.channels.slack]\nurl = 'unused'");
    project.write("../bin/notify-send", "#!/bin/sh\nprintf '%s|' \"$@\" >shown\n");
    std::fs::set_permissions(project.beside("bin/notify-send"), PermissionsExt::from_mode(0o755))
        .unwrap();
    let calls = [None, Some("nobody"), Some("Desktop")]
        .map(|channel| ("send_notify", json!({ "message": "-u $HOME", "channel": channel })));
    let path = project.beside("bin");
    let results =
        run(&project, &[("PATH", path.to_str().unwrap())], &["--allow", "send_notify"], &calls)
            .results();
    (0..2).for_each(|at| check(&results[at], true, "one of: desktop, slack"));
    assert_has(project.read("shown"), "--|agent|-u $HOME|");
}
