// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "kubernetes/nri_plugin.h"

#include <string.h>

#include "base/text.h"
#include "nri.pb-c.h"

#define USUAL_TIMEOUT_MS 2000
#define SERVICE "nri.pkg.api.v1alpha1."

/* gRPC's. */
enum status {
	OK,
	INVALID_ARGUMENT = 3,
	FAILED_PRECONDITION = 9,
	UNIMPLEMENTED = 12,
};

static const struct {
	const char *method;
	int number;
	enum pc_nri_event event;
} events[] = {
	{ "RunPodSandbox", 1, PC_NRI_STARTING },   { "StopPodSandbox", 2, PC_NRI_STOPPED },
	{ "RemovePodSandbox", 3, PC_NRI_STOPPED }, { "CreateContainer", 4, PC_NRI_STARTING },
	{ "StartContainer", 6, PC_NRI_STARTING },
};

static void free_message_at(void *pointer)
{
	protobuf_c_message_free_unpacked(*(ProtobufCMessage **)pointer, NULL);
}

#define __message __cleanup(free_message_at)

static ProtobufCBinaryData pack(const ProtobufCMessage *message)
{
	size_t len = message ? protobuf_c_message_get_packed_size(message) : 0;
	ProtobufCBinaryData packed = { len, pc_alloc(len + 1) };

	if (message)
		protobuf_c_message_pack(message, packed.data);
	return packed;
}

static void send_message(struct pc_nri_plugin *p, struct pc_nri_wire_frame frame,
			 const ProtobufCMessage *message)
{
	ProtobufCBinaryData packed = pack(message);

	frame.body = packed.data;
	frame.len = packed.len;
	pc_nri_wire_write(p->output, &frame);
	free(packed.data);
}

static void respond(struct pc_nri_plugin *p, uint32_t stream, enum status code, const char *text,
		    const ProtobufCMessage *payload)
{
	__free char *plain = pc_text_escape(text, strlen(text));
	Pc__Outcome outcome = PC__OUTCOME__INIT;
	Pc__Status status = PC__STATUS__INIT;

	status.code = code;
	status.message = plain;
	outcome.status = &status;
	outcome.payload = pack(payload);
	send_message(p,
		     (struct pc_nri_wire_frame){ PC_NRI_WIRE_PLUGIN, PC_NRI_WIRE_OUTCOME, stream },
		     &outcome.base);
	free(outcome.payload.data);
}

void pc_nri_plugin_answer(struct pc_nri_plugin *p, uint32_t stream, const char *refusal)
{
	respond(p, stream, refusal ? FAILED_PRECONDITION : OK, refusal ?: "", NULL);
}

void pc_nri_plugin_adjust(struct pc_nri_plugin *p, uint32_t stream, const pc_strings *variables,
			  const char *hook)
{
	__free Pc__Label *pairs = pc_alloc((variables->len + 1) * sizeof(*pairs));
	__vec PC_VEC(Pc__Label *) list = { 0 };
	Pc__Adjustment adjustment = PC__ADJUSTMENT__INIT;
	Pc__Creation creation = PC__CREATION__INIT;
	Pc__Hook added = PC__HOOK__INIT, *all[] = { &added };
	Pc__Hooks hooks = PC__HOOKS__INIT;
	__strings pc_strings copies = { 0 };

	pc_vec_each(entry, variables) {
		Pc__Label *pair = &pairs[list.len];

		pc__label__init(pair);
		pair->value = pc_strdup(*entry);
		pair->key = strsep(&pair->value, "=");
		pc_vec_push(&copies, pair->key);
		pc_vec_push(&list, pair);
	}
	adjustment.n_env = list.len;
	adjustment.env = list.items;
	added.path = (char *)hook;
	added.args = &added.path;
	added.n_args = hooks.n_create_runtime = 1;
	hooks.create_runtime = all;
	adjustment.hooks = hook ? &hooks : NULL;
	creation.adjust = &adjustment;
	respond(p, stream, OK, "", &creation.base);
}

void pc_nri_plugin_begin(struct pc_nri_plugin *p)
{
	Pc__Registration registration = PC__REGISTRATION__INIT;
	Pc__Call call = PC__CALL__INIT;

	p->wire = pc_nri_wire_new();
	p->patience_ms = USUAL_TIMEOUT_MS;
	registration.name = "portcullis";
	registration.index = "10";
	call.service = SERVICE "Runtime";
	call.method = "RegisterPlugin";
	call.payload = pack(&registration.base);
	send_message(p, (struct pc_nri_wire_frame){ PC_NRI_WIRE_RUNTIME, PC_NRI_WIRE_CALL, 1 },
		     &call.base);
	free(call.payload.data);
}

void pc_nri_plugin_clear(struct pc_nri_plugin *p)
{
	pc_nri_wire_clear(&p->wire);
	free(pc_take(p->runtime));
	p->is_synchronized = false;
}

static pid_t pid_from(uint32_t number)
{
	return number > INT32_MAX ? 0 : (pid_t)number;
}

static json_t *pairs_to_json(Pc__Label *const *pairs, size_t count)
{
	json_t *object = json_object();

	for (size_t i = 0; i < count; i++)
		json_object_set_new(object, pairs[i]->key, pc_json_text(pairs[i]->value));
	return object;
}

static void describe_container(const Pc__Container *container, struct pc_nri_notice *notice)
{
	const Pc__Hooks *hooks = container->hooks;

	notice->container = container->name;
	notice->pid = pid_from(container->pid);
	for (size_t i = 0; i < container->n_env; i++)
		json_array_append_new(notice->environment,
				      pc_text_json((const char *)container->env[i].data ?: "",
						   container->env[i].len));
	for (size_t i = 0; i < container->n_mounts; i++)
		json_object_set_new(notice->mounts, container->mounts[i]->destination,
				    pc_json_text(container->mounts[i]->source));
	for (size_t i = 0; hooks && i < hooks->n_create_runtime; i++) {
		const Pc__Hook *hook = hooks->create_runtime[i];

		json_array_append_new(notice->hooks, pc_json_text(hook->path));
		for (size_t at = 0; at < hook->n_args; at++)
			json_array_append_new(notice->hooks, pc_json_text(hook->args[at]));
	}
}

static void tell(struct pc_nri_plugin *p, enum pc_nri_event event, const Pc__Pod *pod,
		 const Pc__Container *container, uint32_t stream, bool is_creation)
{
	const Pc__PodLinux *on_linux = pod->on_linux ?: &(Pc__PodLinux)PC__POD_LINUX__INIT;
	json_auto_t *environment = json_array(), *mounts = json_object(), *hooks = json_array();
	json_auto_t *facts =
		json_pack("{s:o,s:o,s:o,s:o,s:o,s:o,s:o,s:i}", "id", pc_json_text(pod->id), "name",
			  pc_json_text(pod->name), "uid", pc_json_text(pod->uid), "namespace",
			  pc_json_text(pod->namespace_name), "labels",
			  pairs_to_json(pod->labels, pod->n_labels), "cgroup_parent",
			  pc_json_text(on_linux->cgroup_parent), "namespaces",
			  pairs_to_json(on_linux->namespaces, on_linux->n_namespaces), "pid",
			  pid_from(pod->pid));
	struct pc_nri_notice notice = { event,	facts, .stream = stream, environment, is_creation,
					mounts, hooks };

	if (container)
		describe_container(container, &notice);
	p->notify(&notice, p->context);
}

/* These return false if the payload is not what the method takes. */
static bool configure(struct pc_nri_plugin *p, uint32_t stream, ProtobufCBinaryData payload)
{
	__message Pc__Runtime *runtime = pc__runtime__unpack(NULL, payload.len, payload.data);
	Pc__Subscription subscription = PC__SUBSCRIPTION__INIT;

	if (!runtime)
		return false;
	free(p->runtime);
	p->runtime = pc_format("%.80s %.80s", runtime->name, runtime->version);
	if (runtime->request_timeout > 0 && runtime->request_timeout <= INT32_MAX)
		p->patience_ms = runtime->request_timeout;
	for (size_t i = 0; i < PC_COUNT(events); i++)
		subscription.events |= 1 << (events[i].number - 1);
	respond(p, stream, OK, "", &subscription.base);
	return true;
}

/* A long inventory comes in parts. Its containers come with nothing of their pods but the id. */
static bool synchronize(struct pc_nri_plugin *p, uint32_t stream, ProtobufCBinaryData payload)
{
	__message Pc__Inventory *all = pc__inventory__unpack(NULL, payload.len, payload.data);
	Pc__Receipt entry = PC__RECEIPT__INIT;

	if (!all)
		return false;
	entry.more = all->more;
	respond(p, stream, OK, "", &entry.base);
	for (size_t i = 0; i < all->n_pods; i++)
		tell(p, PC_NRI_KNOWN, all->pods[i], NULL, 0, false);
	for (size_t i = 0; i < all->n_containers; i++) {
		Pc__Pod pod = PC__POD__INIT;

		pod.id = all->containers[i]->pod_id;
		tell(p, PC_NRI_KNOWN, &pod, all->containers[i], 0, false);
	}
	p->is_synchronized |= !all->more;
	return true;
}

static void handle(struct pc_nri_plugin *p, uint32_t stream, size_t kind, const Pc__Pod *pod,
		   const Pc__Container *container)
{
	if (events[kind].event != PC_NRI_STARTING)
		pc_nri_plugin_answer(p, stream, NULL);
	tell(p, events[kind].event, pod, container, stream,
	     !strcmp(events[kind].method, "CreateContainer"));
}

static bool handle_method(struct pc_nri_plugin *p, uint32_t stream, size_t kind,
			  ProtobufCBinaryData payload)
{
	__message Pc__Subject *subject = pc__subject__unpack(NULL, payload.len, payload.data);

	if (!subject || !subject->pod)
		return false;
	handle(p, stream, kind, subject->pod, subject->container);
	return true;
}

static bool handle_change(struct pc_nri_plugin *p, uint32_t stream, ProtobufCBinaryData payload)
{
	__message Pc__Change *change = pc__change__unpack(NULL, payload.len, payload.data);

	if (!change || !change->pod)
		return false;
	for (size_t i = 0; i < PC_COUNT(events); i++) {
		if (events[i].number == change->event) {
			handle(p, stream, i, change->pod, change->container);
			return true;
		}
	}
	pc_nri_plugin_answer(p, stream, NULL);
	return true;
}

static enum status dispatch(struct pc_nri_plugin *p, uint32_t stream, const Pc__Call *call)
{
	if (strcmp(call->service, SERVICE "Plugin") != 0)
		return UNIMPLEMENTED;
	if (!strcmp(call->method, "Configure"))
		return configure(p, stream, call->payload) ? OK : INVALID_ARGUMENT;
	if (!strcmp(call->method, "Synchronize"))
		return synchronize(p, stream, call->payload) ? OK : INVALID_ARGUMENT;
	if (!strcmp(call->method, "StateChange"))
		return handle_change(p, stream, call->payload) ? OK : INVALID_ARGUMENT;
	for (size_t i = 0; i < PC_COUNT(events); i++)
		if (!strcmp(call->method, events[i].method))
			return handle_method(p, stream, i, call->payload) ? OK : INVALID_ARGUMENT;
	return UNIMPLEMENTED;
}

static void serve(struct pc_nri_plugin *p, const struct pc_nri_wire_frame *frame)
{
	__message Pc__Call *call = pc__call__unpack(NULL, frame->len, frame->body);
	enum status status = call ? dispatch(p, frame->stream, call) : INVALID_ARGUMENT;

	if (status)
		respond(p, frame->stream, status,
			status == UNIMPLEMENTED ? "portcullis has no such method" :
						  "portcullis cannot read this request",
			NULL);
}

/* Registering is our only call. */
static int check_outcome(const struct pc_nri_wire_frame *frame)
{
	__message Pc__Outcome *outcome = pc__outcome__unpack(NULL, frame->len, frame->body);

	if (!outcome)
		return pc_fail(EPROTO, "its reply cannot be read");
	if (outcome->status && outcome->status->code)
		return pc_fail(EACCES, "it refuses the plugin: %.300s", outcome->status->message);
	return 0;
}

int pc_nri_plugin_read(struct pc_nri_plugin *p, struct evbuffer *input)
{
	struct pc_nri_wire_frame frame;
	int result;

	while ((result = pc_nri_wire_read(&p->wire, input, &frame)) > 0) {
		__free uint8_t *body __attribute__((unused)) = frame.body;

		if (frame.channel == PC_NRI_WIRE_PLUGIN && frame.type == PC_NRI_WIRE_CALL)
			serve(p, &frame);
		else if (frame.channel == PC_NRI_WIRE_RUNTIME && frame.type == PC_NRI_WIRE_OUTCOME)
			PC_TRY(check_outcome(&frame));
	}
	return result;
}
