//! Asks the kernel which user owns the other end of a local TCP connection.

use netlink_packet_core::{NLM_F_REQUEST, NetlinkHeader, NetlinkMessage, NetlinkPayload};
use netlink_packet_sock_diag::inet::{ExtensionFlags, InetRequest, SocketId, StateFlags};
use netlink_packet_sock_diag::{AF_INET, AF_INET6, IPPROTO_TCP, SockDiagMessage, TCP_LISTEN};
use nix::sys::socket::{self, AddressFamily, MsgFlags, SockFlag, SockProtocol, SockType};
use std::{io, net::SocketAddr, os::fd::AsRawFd};

const ANY_COOKIE: [u8; 8] = [0xff; 8];

/// `None` if no process here holds that socket. The kernel answers within the send, so this does not block.
pub fn peer_uid(peer: SocketAddr, local: SocketAddr) -> io::Result<Option<u32>> {
    let (source, destination) = (peer.ip().to_canonical(), local.ip().to_canonical());
    let request = InetRequest {
        family: if source.is_ipv4() { AF_INET } else { AF_INET6 },
        protocol: IPPROTO_TCP,
        extensions: ExtensionFlags::empty(),
        states: StateFlags::all(),
        socket_id: SocketId {
            source_port: peer.port(),
            destination_port: local.port(),
            source_address: source,
            destination_address: destination,
            interface_id: 0,
            cookie: ANY_COOKIE,
        },
    };
    let mut header = NetlinkHeader::default();
    header.flags = NLM_F_REQUEST;
    let mut message = NetlinkMessage::new(header, SockDiagMessage::InetRequest(request).into());
    message.finalize();
    let mut question = vec![0; message.buffer_len()];
    message.serialize(&mut question);

    let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
    let netlink = socket::socket(AddressFamily::Netlink, SockType::Datagram, flags, SockProtocol::NetlinkSockDiag)?;
    socket::send(netlink.as_raw_fd(), &question, MsgFlags::empty())?;
    let mut answer = [0; 1024];
    let length = socket::recv(netlink.as_raw_fd(), &mut answer, MsgFlags::empty())?;
    let answer = NetlinkMessage::<SockDiagMessage>::deserialize(&answer[..length]).map_err(io::Error::other)?;

    let NetlinkPayload::InnerMessage(SockDiagMessage::InetResponse(found)) = answer.payload else { return Ok(None) };
    // A socket that its owner closed reads as uid 0 with no inode. With no match, the kernel offers a listener.
    Ok((found.header.inode != 0 && found.header.state != TCP_LISTEN).then_some(found.header.uid))
}

#[cfg(test)]
#[expect(clippy::disallowed_methods, reason = "the test dials its own listener")]
mod tests {
    use super::*;
    use std::net::{TcpListener, TcpStream};

    #[test]
    fn an_open_socket_has_its_user_and_a_closed_one_is_not_root() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let local = listener.local_addr().unwrap();
        let client = TcpStream::connect(local).unwrap();
        let (_accepted, peer) = listener.accept().unwrap();
        assert_eq!(peer_uid(peer, local).unwrap(), Some(nix::unistd::geteuid().as_raw()));
        drop(client);
        assert_eq!(peer_uid(peer, local).unwrap(), None);
    }
}
