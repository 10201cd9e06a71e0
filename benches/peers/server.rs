//! The one model server. Its replies are made beforehand and it parses no request, so it answers at once.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use crate::script::{Protocol, Reply};

pub(crate) struct Server {
    pub(crate) url: String,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    replies: VecDeque<Reply>,
    seen: Seen,
}

/// The requests that offered tools. The others, as for a session's title, are answered but not counted.
#[derive(Default)]
pub(crate) struct Seen {
    pub(crate) times: Vec<Instant>,
    pub(crate) first_bytes: usize,
    pub(crate) last_body: Vec<u8>,
}

impl Server {
    pub(crate) fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/v1", listener.local_addr().unwrap());
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let state = shared.clone();
                std::thread::spawn(move || serve(&stream, &state));
            }
        });
        Self { url, state }
    }

    pub(crate) fn load(&self, replies: VecDeque<Reply>) {
        *self.state.lock().unwrap() = State { replies, seen: Seen::default() };
    }

    pub(crate) fn take_seen(&self) -> Seen {
        std::mem::take(&mut self.state.lock().unwrap().seen)
    }
}

fn serve(mut stream: &TcpStream, state: &Mutex<State>) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut reader = BufReader::new(stream);
    loop {
        let lines = reader.by_ref().lines().map_while(Result::ok);
        let head: Vec<_> =
            lines.take_while(|line| !line.is_empty()).map(|line| line.to_lowercase()).collect();
        let Some(request) = head.first() else { return Ok(()) };
        let length =
            head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        let mut body = vec![0; length.unwrap_or(0)];
        reader.read_exact(&mut body)?;

        let Some(reply) = reply_to(request, body, &mut state.lock().unwrap()) else {
            stream.write_all(b"HTTP/1.1 404 Not Found\r\ncontent-length: 0\r\n\r\n")?;
            continue;
        };
        stream.write_all(
            b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n",
        )?;
        // One write for each event, as a real server makes; the empty one ends the body.
        for event in reply.iter().map(String::as_str).chain([""]) {
            stream.write_all(format!("{:x}\r\n{event}\r\n", event.len()).as_bytes())?;
        }
    }
}

fn reply_to(request: &str, body: Vec<u8>, State { replies, seen }: &mut State) -> Option<Reply> {
    let protocol = match request.split(' ').take(2).collect::<Vec<_>>()[..] {
        ["post", "/v1/chat/completions"] => Protocol::Chat,
        ["post", "/v1/responses"] => Protocol::Responses,
        _ => return None,
    };
    if memchr::memmem::find(&body, b"\"tools\":[{").is_none() {
        return Some(protocol.answer(1));
    }
    if seen.times.is_empty() {
        seen.first_bytes = body.len();
    }
    seen.times.push(Instant::now());
    seen.last_body = body;
    replies.pop_front()
}
