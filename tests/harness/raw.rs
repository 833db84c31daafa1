//! Bytes on a socket, for what an HTTP library would not send.

use crate::{soon, tls};
use std::io;
use std::net::SocketAddr;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

pub trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}

/// One end of a connection, plain or TLS.
pub struct Raw(pub BufReader<Box<dyn Socket>>);

impl Raw {
    pub fn new(socket: impl Socket + 'static) -> Self {
        Self(BufReader::new(Box::new(socket)))
    }

    pub async fn connect(address: SocketAddr) -> Self {
        assert!(address.ip().is_loopback(), "tests stay on loopback");
        let socket = TcpStream::connect(address).await.unwrap();
        socket.set_nodelay(true).unwrap();
        Self::new(socket)
    }

    pub async fn send(&mut self, bytes: impl AsRef<[u8]>) {
        self.try_send(bytes).await.unwrap();
    }

    pub async fn try_send(&mut self, bytes: impl AsRef<[u8]>) -> io::Result<()> {
        soon("room in the socket", self.0.write_all(bytes.as_ref())).await?;
        self.0.flush().await
    }

    /// Reads up to and including `end`.
    pub async fn read_until(&mut self, end: &str) -> String {
        let mut read = Vec::new();
        while !read.ends_with(end.as_bytes()) {
            let count = soon(end, self.0.read_until(*end.as_bytes().last().unwrap(), &mut read)).await;
            assert!(matches!(count, Ok(1..)), "{count:?} before {end:?}, after {:?}", String::from_utf8_lossy(&read));
        }
        String::from_utf8_lossy(&read).into_owned()
    }

    /// Reads an HTTP/1 head.
    pub async fn head(&mut self) -> String {
        self.read_until("\r\n\r\n").await
    }

    /// Reads an HTTP/1 head, and a body of the length that it gives.
    pub async fn message(&mut self) -> String {
        let head = self.head().await;
        let length = head.lines().find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
        let mut body = vec![0; length.unwrap_or(0)];
        soon("a body", self.0.read_exact(&mut body)).await.unwrap();
        head + &String::from_utf8_lossy(&body)
    }

    /// Reads until the peer closes or resets the connection.
    pub async fn rest(&mut self) -> String {
        let mut read = Vec::new();
        let _ = soon("the connection to end", self.0.read_to_end(&mut read)).await;
        String::from_utf8_lossy(&read).into_owned()
    }
}

/// A loopback port whose connections the test accepts and answers itself.
pub struct RawOrigin {
    listener: TcpListener,
    pub port: u16,
}

impl RawOrigin {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        Self { port: listener.local_addr().unwrap().port(), listener }
    }

    /// `localhost:PORT`.
    pub fn authority(&self) -> String {
        format!("localhost:{}", self.port)
    }

    pub async fn accept(&self) -> Raw {
        let (socket, _) = soon("a connection", self.listener.accept()).await.unwrap();
        socket.set_nodelay(true).unwrap();
        Raw::new(socket)
    }

    pub async fn accept_h2(&self) -> Raw {
        Raw::new(tls::acceptor(&["h2"]).accept(self.accept().await.0).await.unwrap())
    }

    /// Accepts, and shakes hands as an HTTP/1.1 server that the daemon trusts.
    pub async fn accept_tls(&self) -> Raw {
        Raw::new(tls::acceptor(&["http/1.1"]).accept(self.accept().await.0).await.unwrap())
    }
}
