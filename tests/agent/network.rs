//! Proxies and company certificate authorities.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::pki_types::PrivateKeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use crate::support::{Output, Project, Reply, Server, assert_has};

/// Answers over TLS under an authority of its own: directly, or as a proxy that intercepts.
struct Company {
    address: String,
    authority: String,
    tunnels: Arc<AtomicUsize>,
}

impl Company {
    fn start() -> Self {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(DnType::CommonName, "Company");
        let issuer = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
        let key = KeyPair::generate().unwrap();
        let leaf = CertificateParams::new(["127.0.0.1".into()]).unwrap();
        let chain = vec![leaf.signed_by(&key, &issuer).unwrap().into()];
        let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
        #[allow(deprecated, reason = "the same provider as the product's")]
        let config = ServerConfig::builder().with_no_client_auth().with_single_cert(chain, key);

        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let company = Self { address, authority: issuer.pem(), tunnels: Arc::default() };
        let (config, tunnels) = (Arc::new(config.unwrap()), company.tunnels.clone());
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                // A client that distrusts the certificate hangs up.
                let _ = answer(stream, config.clone(), &tunnels);
            }
        });
        company
    }
}

fn skip_head(stream: impl Read) {
    BufReader::new(stream).lines().map_while(Result::ok).find(String::is_empty);
}

fn answer(mut tcp: TcpStream, config: Arc<ServerConfig>, tunnels: &AtomicUsize) -> io::Result<u64> {
    let mut first = [0];
    tcp.peek(&mut first)?;
    if first == *b"C" {
        tunnels.fetch_add(1, Ordering::Relaxed);
        skip_head(&tcp);
        tcp.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
    }
    let mut tls = StreamOwned::new(ServerConnection::new(config).unwrap(), tcp);
    skip_head(&mut tls);
    let body = "data: {\"choices\":[{\"delta\":{\"content\":\"Secure.\"}}]}\n\ndata: [DONE]\n\n";
    write!(tls, "HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{body}", body.len())?;
    io::copy(&mut tls, &mut io::sink())
}

#[test]
fn a_company_authority_is_trusted_once_named_and_its_proxy_is_used() {
    let (project, company) = (Project::new(), Company::start());
    project.write("company.pem", &company.authority).write("other.pem", Company::start().authority);
    let (url, proxy) =
        (format!("https://{}/v1", company.address), format!("http://{}", company.address));
    let run = |variables: &[(&str, &str)]| {
        let flags = ["-p", "--model", "openai-compatible/test", "--base-url", &url, "go"];
        Output::of(project.bare().envs(variables.iter().copied()).args(flags))
    };
    let refused = run(&[("SSL_CERT_FILE", "other.pem")]).exits(1).stderr;
    assert_has(&refused, "SSL_CERT_FILE");
    assert!(!refused.contains("Retrying"));

    let all =
        [("SSL_CERT_FILE", "company.pem"), ("HTTPS_PROXY", &proxy), ("NO_PROXY", "127.0.0.1")];
    for (set, tunnels) in [(1, 0), (2, 1), (3, 1)] {
        assert_eq!(run(&all[..set]).exits(0).stdout, "Secure.\n");
        assert_eq!(company.tunnels.load(Ordering::Relaxed), tunnels);
    }
}

#[test]
fn plain_requests_go_through_the_proxy_unless_exempt() {
    let [proxy, server] = ["proxied", "direct"].map(|way| Server::new(move |_| Reply::text(way)));
    let project = Project::new();
    let mut command = project.command(&server);
    assert_eq!(Output::of(command.env("http_proxy", &proxy.origin).arg("go")).stdout, "proxied\n");
    assert_eq!(proxy.request(0).path, server.url() + "/chat/completions");
    assert_eq!(Output::of(command.env("no_proxy", "localhost,127.0.0.0/8")).stdout, "direct\n");
}

#[test]
fn a_plain_request_can_go_through_an_https_proxy_that_is_trusted() {
    let (project, company) = (Project::new(), Company::start());
    project.write("company.pem", &company.authority).write("other.pem", Company::start().authority);
    let server = Server::new(|_| Reply::text("direct"));
    let mut command = project.command(&server);
    command.env("http_proxy", format!("https://{}", company.address)).arg("go");
    Output::of(command.env("SSL_CERT_FILE", "other.pem")).exits(1);
    let trusted = Output::of(command.env("SSL_CERT_FILE", "company.pem"));
    assert_eq!(trusted.exits(0).stdout, "Secure.\n");
}
