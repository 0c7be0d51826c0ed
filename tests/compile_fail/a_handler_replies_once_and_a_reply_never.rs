use mpb::active_messages::{HandlerId, ReplyToken, RequestToken};

fn twice(token: RequestToken<'_>) {
    _ = token.reply(HandlerId(0), []);
    _ = token.reply(HandlerId(0), []);
}

fn to_a_reply(token: ReplyToken<'_>) {
    _ = token.reply(HandlerId(0), []);
}

fn main() {}
