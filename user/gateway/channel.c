// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "gateway/channel.h"

#include <netinet/tcp.h>
#include <openssl/err.h>
#include <string.h>
#include <sys/socket.h>

#include "gateway/tls.h"

/* A little under a power of two, to which libevent rounds up. */
#define RECEIVE_SIZE ((128 << 10) - 256)
#define RECORD_SIZE SSL3_RT_MAX_PLAIN_LENGTH

void pc_channel_init(struct pc_channel *c)
{
	*c = (struct pc_channel){ .fd = -1,
				  .in = pc_must(evbuffer_new()),
				  .unread = pc_must(evbuffer_new()),
				  .staged = pc_must(evbuffer_new()),
				  .out = pc_must(evbuffer_new()) };
}

void pc_channel_clear(struct pc_channel *c)
{
	if (c->fd >= 0) {
		event_free(c->reader);
		event_free(c->writer);
		close(c->fd);
	}
	SSL_free(c->ssl);
	evbuffer_free(c->in);
	evbuffer_free(c->unread);
	evbuffer_free(c->staged);
	evbuffer_free(c->out);
}

void pc_channel_attach(struct pc_channel *c, struct event_base *loop, int fd,
		       event_callback_fn notify, void *context)
{
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	c->fd = fd;
	c->reader = pc_must(event_new(loop, fd, EV_READ | EV_PERSIST, notify, context));
	c->writer = pc_must(event_new(loop, fd, EV_WRITE | EV_PERSIST, notify, context));
}

static void append(struct evbuffer *buffer, const void *bytes, size_t len)
{
	if (evbuffer_add(buffer, bytes, len))
		pc_must(NULL);
}

/* OpenSSL works on our buffers, so that one system call moves many records. */
static int read_records(BIO *bio, char *bytes, int len)
{
	struct pc_channel *c = BIO_get_data(bio);
	int got = evbuffer_remove(c->in, bytes, len);

	BIO_clear_retry_flags(bio);
	if (got <= 0)
		BIO_set_retry_read(bio);
	return got > 0 ? got : -1;
}

static int write_records(BIO *bio, const char *bytes, int len)
{
	struct pc_channel *c = BIO_get_data(bio);

	append(c->out, bytes, len);
	return len;
}

static long control(BIO *bio, int command, long number, void *pointer)
{
	return command == BIO_CTRL_FLUSH;
}

void pc_channel_start_tls(struct pc_channel *c, SSL *ssl)
{
	static BIO_METHOD *method;
	BIO *bio;

	if (!method) {
		method = pc_must(BIO_meth_new(BIO_TYPE_SOURCE_SINK, "channel"));
		BIO_meth_set_read(method, read_records);
		BIO_meth_set_write(method, write_records);
		BIO_meth_set_ctrl(method, control);
	}
	bio = pc_must(BIO_new(method));
	BIO_set_data(bio, c);
	SSL_set_bio(ssl, bio, bio);
	evbuffer_add_buffer(c->out, c->staged); /* a proxy's answer may still be there */
	c->ssl = ssl;
}

int pc_channel_handshake(struct pc_channel *c)
{
	int result, error;

	ERR_clear_error();
	result = SSL_do_handshake(c->ssl);
	if (result == 1)
		return 1;
	error = SSL_get_error(c->ssl, result);
	if (error == SSL_ERROR_WANT_CLIENT_HELLO_CB || (error == SSL_ERROR_WANT_READ && !c->at_end))
		return 0;
	return pc_fail(error == SSL_ERROR_WANT_READ ? EPIPE : EPROTO, "%s", pc_tls_error());
}

static struct evbuffer_iovec reserve(struct evbuffer *buffer, size_t size)
{
	struct evbuffer_iovec space;

	if (evbuffer_reserve_space(buffer, (ev_ssize_t)size, &space, 1) != 1)
		pc_must(NULL);
	return space;
}

static void commit(struct evbuffer *buffer, struct evbuffer_iovec space, ssize_t len)
{
	space.iov_len = len > 0 ? len : 0;
	evbuffer_commit_space(buffer, &space, 1);
}

void pc_channel_receive(struct pc_channel *c)
{
	struct evbuffer_iovec space = reserve(c->in, RECEIVE_SIZE);
	ssize_t got = recv(c->fd, space.iov_base, space.iov_len, 0);
	bool failed = got < 0 && errno != EAGAIN;

	commit(c->in, space, got);
	if (!got || failed) {
		c->at_end = true;
		c->is_cut = failed || c->ssl;
	}
}

static void decrypt(struct pc_channel *c)
{
	static char record[RECORD_SIZE];
	int got, error;

	if (!evbuffer_get_length(c->in) && !SSL_pending(c->ssl))
		return;
	got = SSL_read(c->ssl, record, sizeof(record));
	if (got > 0) {
		append(c->unread, record, got);
		return;
	}
	error = SSL_get_error(c->ssl, got);
	if (error == SSL_ERROR_WANT_READ)
		return;
	ERR_clear_error();
	c->at_end = true;
	c->is_cut = error != SSL_ERROR_ZERO_RETURN;
	evbuffer_drain(c->in, SIZE_MAX);
}

static struct evbuffer *input_of(const struct pc_channel *c)
{
	return c->ssl ? c->unread : c->in;
}

size_t pc_channel_peek(struct pc_channel *c, const char **bytes)
{
	struct evbuffer_iovec first;

	if (c->ssl && !evbuffer_get_length(c->unread) && SSL_is_init_finished(c->ssl))
		decrypt(c);
	if (!evbuffer_get_length(input_of(c)))
		return 0;
	evbuffer_peek(input_of(c), 1, NULL, &first, 1);
	*bytes = first.iov_base;
	return first.iov_len;
}

void pc_channel_consume(struct pc_channel *c, size_t len)
{
	evbuffer_drain(input_of(c), len);
}

bool pc_channel_has_ended(struct pc_channel *c)
{
	return c->at_end && !pc_channel_peek(c, &(const char *){ 0 });
}

static bool can_encrypt(const struct pc_channel *c)
{
	return c->ssl && SSL_is_init_finished(c->ssl);
}

static void encrypt_bytes(struct pc_channel *c, const void *bytes, size_t len)
{
	if (!SSL_write_ex(c->ssl, bytes, len, &len)) {
		ERR_clear_error();
		c->cannot_send = true;
	}
}

static void encrypt_staged(struct pc_channel *c)
{
	size_t len = evbuffer_get_length(c->staged);

	if (len)
		encrypt_bytes(c, pc_must(evbuffer_pullup(c->staged, -1)), len);
	evbuffer_drain(c->staged, len);
}

/* Small pieces share a record. */
void pc_channel_send(struct pc_channel *c, const void *bytes, size_t len)
{
	if (c->cannot_send || c->is_finishing)
		return;
	if (len < RECORD_SIZE / 2 || !can_encrypt(c)) {
		append(c->staged, bytes, len);
		return;
	}
	encrypt_staged(c);
	encrypt_bytes(c, bytes, len);
}

void pc_channel_send_text(struct pc_channel *c, const char *text)
{
	pc_channel_send(c, text, strlen(text));
}

void pc_channel_finish(struct pc_channel *c, bool cleanly)
{
	if (!c->is_finishing && can_encrypt(c)) {
		encrypt_staged(c);
		if (cleanly)
			SSL_shutdown(c->ssl);
		ERR_clear_error();
	}
	c->is_finishing = true;
}

void pc_channel_reset(struct pc_channel *c)
{
	pc_channel_flush(c);
	setsockopt(c->fd, SOL_SOCKET, SO_LINGER, &(struct linger){ .l_onoff = 1 },
		   sizeof(struct linger));
	c->cannot_send = true;
}

static struct evbuffer *output_of(const struct pc_channel *c)
{
	return c->ssl ? c->out : c->staged;
}

bool pc_channel_flush(struct pc_channel *c)
{
	size_t before = pc_channel_backlog(c);

	if (c->fd >= 0 && can_encrypt(c))
		encrypt_staged(c);
	if (c->fd >= 0 && !c->cannot_send && evbuffer_get_length(output_of(c)) &&
	    evbuffer_write(output_of(c), c->fd) < 0 && errno != EAGAIN)
		c->cannot_send = true;
	if (c->cannot_send) {
		evbuffer_drain(c->staged, SIZE_MAX);
		evbuffer_drain(c->out, SIZE_MAX);
	} else if (c->fd >= 0 && c->is_finishing && !c->is_shut && !pc_channel_backlog(c)) {
		shutdown(c->fd, SHUT_WR);
		c->is_shut = true;
	}
	return pc_channel_backlog(c) < before;
}

size_t pc_channel_backlog(const struct pc_channel *c)
{
	return evbuffer_get_length(c->staged) + evbuffer_get_length(c->out);
}

static void arm(struct event *event, bool wanted)
{
	if (wanted != !!event_pending(event, EV_READ | EV_WRITE, NULL))
		(void)(wanted ? event_add(event, NULL) : event_del(event));
}

void pc_channel_wait(struct pc_channel *c, bool wants_input)
{
	if (c->fd < 0)
		return;
	arm(c->reader, wants_input && !c->at_end);
	arm(c->writer, evbuffer_get_length(output_of(c)));
}
