//! `web_fetch`. `127.0.0.1` and `localhost` stand for two hosts; both lead to the test's own server.

use std::time::Duration;

use agent::tools::assistant::WebFetch;
use agent::tools::{AnyTool, Content, HostPattern, ToolContext};
use serde_json::{Value, json};

use super::{check, run};
use crate::support::{Project, Response, Server, assert_has, one_by_one};

const ALLOW: [&str; 2] = ["--allow", "web_fetch"];

fn site() -> Server {
    Server::new(|request| {
        let page = |kind, body: Vec<u8>| Response::raw(200, body).header("content-type", kind);
        let to = |place: &str| Response::raw(302, "").header("location", place);
        match request.path.as_str() {
            "/page" => page(
                "text/html",
                "<title>Guide</title><style>p{}</style><h1>Start</h1><p>See <a href='/b'>this</a>.<script>x()</script>".into(),
            ),
            "/gbk" => page("text/html", b"<meta charset=GBK><p>\xD6\xD0\xCE\xC4".into()),
            "/deep" => page("text/html", ("<span>".repeat(3_000) + "bottom").into()),
            "/long" => page("text/plain", (0..400_000).map(|line| format!("{line:07}\n")).collect::<String>().into()),
            "/image" => page("image/png", vec![0; 9]),
            "/moved" => to("/page"),
            "/circle" => to("/circle"),
            "/file" => to("file:///note.txt"),
            "/away" => to(&format!("http://{}/page", request.headers["host"].replace("127.0.0.1", "localhost"))),
            "/silent" => Response::raw(200, "a start").held(),
            _ => Response::raw(404, ""),
        }
    })
}

fn fetch(site: &Server, path: &str) -> (&'static str, Value) {
    ("web_fetch", json!({ "url": format!("{}{path}", site.origin) }))
}

fn allowing(hosts: &str) -> Project {
    let project = Project::new();
    project.config(format!("[assistant]\nallow_private = [{hosts}]"));
    project
}

#[test]
fn a_page_comes_as_bounded_markdown() {
    let site = site();
    let markdown =
        format!("Title: Guide\nURL: {0}/page\n\n# Start\n\nSee [this]({0}/b).", site.origin);
    let cases = [
        ("/moved", false, markdown.as_str()),
        ("/gbk", false, "中文"),
        ("/deep", false, "bottom"),
        ("/long", false, "0001993\n\n[Cut at 15952 of 2097151 bytes. For more, use offset=15952.]"),
        ("/image", true, "image/png, not text"),
        ("/circle", true, "more than 10 times"),
        ("/file", true, "not a web page"),
        ("/gone", true, "404"),
    ];
    let mut calls = cases.map(|(path, ..)| fetch(&site, path)).to_vec();
    calls.push((
        "web_fetch",
        json!({ "url": format!("{}/long", site.origin), "offset": 2_097_144 }),
    ));
    calls.push(("web_fetch", json!({ "url": "file:///note.txt" })));
    let results = run(&allowing("'127.0.0.1'"), &[], &ALLOW, &calls).results();
    for (at, (_, fails, part)) in cases.iter().enumerate() {
        check(&results[at], *fails, part);
    }
    assert_eq!(results[0].0, markdown);
    check(&results[8], false, "\n\n0262143\n\n[The page goes on");
    check(&results[9], true, "https://");
}

#[test]
fn a_new_host_asks() {
    let (site, project) = (site(), allowing("'*'"));
    let output = run(&project, &[], &[], &[fetch(&site, "/page")]);
    assert_has(output.events_of("approval_request")[0].to_string(), r#"["web_fetch(127.0.0.1)"]"#);
    check(&output.results()[0], true, "new host");
    let denied = ["--mode", "full-access", "--deny", "web_fetch(127.0.0.1)"];
    check(&run(&project, &[], &denied, &[fetch(&site, "/page")]).results()[0], true, "denied by");
    assert_eq!(site.count(), 0);
}

#[test]
fn a_paused_fetch_runs_once_it_is_approved() {
    let (site, project) = (site(), allowing("'*'"));
    let model = one_by_one(&[fetch(&site, "/page")]);
    project.run(&model, &["--tools", "web_fetch", "--on-ask", "pause", "go"]).exits(4);
    assert_eq!(site.count(), 0);
    project.run(&model, &["--tools", "web_fetch", "-c", "--approve"]).exits(0);
    assert_has(model.request(1).last(), "# Start");
}

#[test]
fn a_redirect_reaches_only_hosts_that_would_not_ask() {
    for (flags, followed) in [
        (&["--allow", "web_fetch(127.0.0.1)"][..], false),
        (&["--allow", "web_fetch(127.0.0.1)", "--allow", "web_fetch(LocalHost)"], true),
        (&["--mode", "full-access"], true),
        (&["--mode", "full-access", "--deny", "web_fetch(localhost)"], false),
    ] {
        let site = site();
        let results = run(&allowing("'*'"), &[], flags, &[fetch(&site, "/away")]).results();
        check(
            &results[0],
            !followed,
            if followed { "# Start" } else { "call web_fetch with http://localhost" },
        );
        assert_eq!(site.count(), 1 + usize::from(followed));
    }
}

#[test]
fn a_private_address_is_refused_as_written_as_resolved_and_after_a_redirect() {
    let site = site();
    let spelt = |host| ("web_fetch", json!({ "url": site.origin.replace("127.0.0.1", host) }));
    let calls = ["127.0.0.1", "localhost", "2130706433", "[::ffff:127.0.0.1]"].map(spelt);
    let results = run(&Project::new(), &[], &["--mode", "full-access"], &calls).results();
    (0..calls.len()).for_each(|at| check(&results[at], true, "private or local"));
    assert_eq!(site.count(), 0);
    let results = run(&allowing("'127.0.0.1'"), &[], &ALLOW, &[fetch(&site, "/away")]).results();
    check(&results[0], true, "localhost has a private");
    assert_eq!(site.count(), 1);
}

#[test]
fn a_proxy_is_used_only_if_the_config_says_so() {
    let (site, proxy) = (site(), Server::new(|_| Response::raw(200, "proxied")));
    // The model is reached as 127.0.0.1, and so not through the proxy.
    let variables = [("HTTP_PROXY", proxy.origin.as_str()), ("NO_PROXY", "127.0.0.1")];
    for (through_proxy, part) in [(false, "# Start"), (true, "proxied")] {
        let project = Project::new();
        project.config(format!(
            "[assistant]\nallow_private = ['*']\nfetch_through_proxy = {through_proxy}"
        ));
        check(
            &run(&project, &variables, &ALLOW, &[fetch(&site, "/away")]).results()[0],
            false,
            part,
        );
    }
}

#[tokio::test]
async fn a_page_that_never_ends_is_given_up_on() {
    let tool = WebFetch::default()
        .allow_private(HostPattern::any())
        .time_limit(Duration::from_millis(200));
    let output =
        AnyTool::from(tool).execute(&fetch(&site(), "/silent").1, ToolContext::default()).await;
    check(&(Content::join_text(&output.content), output.is_error), true, "time limit");
}
