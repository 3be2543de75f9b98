// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "agent/http.h"

#include <event2/http.h>
#include <string.h>

#define TIMEOUT_SECONDS 10
#define HEADERS_MAX 16384
#define BACKLOG 64

struct pc_http {
	struct evhttp *server;
	struct evhttp_bound_socket *bound;
	struct pc_endpoint address;
	const struct pc_http_page *pages;
	void *context;
};

static void serve(struct evhttp_request *request, void *http)
{
	const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request)) ?: "";
	struct evbuffer *body = evhttp_request_get_output_buffer(request);
	const struct pc_http *h = http;
	const struct pc_http_page *page = h->pages;
	int status = HTTP_OK;

	while (page->path && strcmp(page->path, path) != 0)
		page++;
	if (!page->path) {
		status = HTTP_NOTFOUND;
		for (page = h->pages; page->path; page++)
			evbuffer_add_printf(body, "try %s\n", page->path);
	} else if (page->write(body, h->context)) {
		status = HTTP_SERVUNAVAIL;
		evbuffer_add_printf(body, "%s\n", pc_error_message());
	}
	evhttp_add_header(evhttp_request_get_output_headers(request), "Content-Type",
			  "text/plain; version=0.0.4; charset=utf-8");
	evhttp_send_reply(request, status, NULL, NULL);
}

struct pc_http *pc_http_new(struct event_base *loop, const struct pc_http_page *pages,
			    void *context)
{
	struct pc_http *h = pc_alloc(sizeof(*h));

	*h = (struct pc_http){ pc_must(evhttp_new(loop)), .pages = pages, .context = context };
	evhttp_set_allowed_methods(h->server, EVHTTP_REQ_GET);
	evhttp_set_max_headers_size(h->server, HEADERS_MAX);
	evhttp_set_max_body_size(h->server, 0);
	evhttp_set_timeout(h->server, TIMEOUT_SECONDS);
	evhttp_set_gencb(h->server, serve, h);
	return h;
}

void pc_http_free(struct pc_http *h)
{
	if (h)
		evhttp_free(h->server);
	free(h);
}

static int open_listener(const struct pc_endpoint *address)
{
	__free char *text = pc_host_port(pc_addr_format(&address->addr).text, address->port);
	union pc_sockaddr at;
	socklen_t size = pc_endpoint_to_sockaddr(address, &at);
	__close int fd = socket(at.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) ||
	    bind(fd, &at.any, size) || listen(fd, BACKLOG))
		return pc_fail(errno,
			       "cannot listen on %s: %m; give the config another 'listen', or none",
			       text);
	return pc_take_fd(&fd);
}

int pc_http_listen(struct pc_http *h, const struct pc_endpoint *address)
{
	int fd = -1;

	if (address && h->bound && pc_endpoint_equal(address, &h->address))
		return 0;
	if (address) {
		fd = open_listener(address);
		PC_TRY(fd);
		h->address = *address;
	}
	if (h->bound)
		evhttp_del_accept_socket(h->server, h->bound);
	h->bound = address ? pc_must(evhttp_accept_socket_with_handle(h->server, fd)) : NULL;
	return 0;
}
