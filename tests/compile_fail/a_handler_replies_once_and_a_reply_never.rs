use mpb::active_messages::{HandlerId, ReplyToken, RequestToken};

fn twice(token: RequestToken<'_>) {
    _ = token.reply(HandlerId(0), []);
    _ = token.reply(HandlerId(0), []);
    //~ use of moved value: `token`
}

fn to_a_reply(token: ReplyToken<'_>) {
    _ = token.reply(HandlerId(0), []);
    //~ no method named `reply` found
}

fn main() {}
