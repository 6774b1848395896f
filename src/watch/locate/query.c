/* SPDX-License-Identifier: BSD-2-Clause */
/* Asks Prometheus through libcurl. */
#include "watch/locate/query.h"

#include "util/fatal.h"
#include "util/text.h"

#include <math.h>
#include <string.h>

#define MAX_ANSWER_BYTES (512 * MIB)
#define URL_REMEDY "give the address of Prometheus itself, such as http://prometheus:9090"

enum { CONNECT_SECONDS = 10, ANSWER_SECONDS = 150 /* Prometheus gives up after 120 */ };

struct answer {
	FILE *out;
	char *text;
	size_t bytes, taken;
};

static size_t take_bytes(char *data, size_t size, size_t count, void *context)
{
	struct answer *answer = context;

	answer->taken += size * count;
	return answer->taken > MAX_ANSWER_BYTES ? 0 : fwrite(data, 1, size * count, answer->out);
}

static void print_field(const struct prometheus *server, FILE *form, const char *name, const char *value)
{
	char *escaped = memory_or_exit(curl_easy_escape(server->curl, value, 0));

	fprintf(form, "%s=%s&", name, escaped);
	curl_free(escaped);
}

static char *form_for(const struct prometheus *server, const char *query)
{
	char *text = NULL;
	size_t bytes;
	FILE *form = memory_or_exit(open_memstream(&text, &bytes));

	print_field(server, form, "query", query);
	if (*server->moment)
		print_field(server, form, "time", server->moment);
	fclose(form);
	return memory_or_exit(text);
}

static json_t *read_answer(struct prometheus *server, const struct answer *answer)
{
	json_auto_t *document = json_loadb(answer->text, answer->bytes, 0, NULL);
	json_t *result = json_object_get(json_object_get(document, "data"), "result");
	bool is_our_fault = strcmp(text_at(document, "errorType"), "bad_data") == 0;
	long status = 0;

	curl_easy_getinfo(server->curl, CURLINFO_RESPONSE_CODE, &status);
	if (json_is_array(result))
		return json_incref(result);
	if (*text_at(document, "error"))
		error_set(server->err, is_our_fault ? "usage" : "prometheus",
			  is_our_fault ? "check --match and --until" : "try a shorter --span",
			  "Prometheus refuses the query: %.300s", text_at(document, "error"));
	else
		error_set(server->err, "prometheus",
			  status == 401 ? "put the login for that host in ~/.netrc" : URL_REMEDY,
			  "%.300s gives HTTP status %ld, and no answer to a query", server->shown_url,
			  status);
	return NULL;
}

static json_t *ask(struct prometheus *server, const char *query)
{
	struct answer answer = { 0 };
	char *form = form_for(server, query);
	json_t *result = NULL;

	answer.out = memory_or_exit(open_memstream(&answer.text, &answer.bytes));
	curl_easy_setopt(server->curl, CURLOPT_POSTFIELDS, form);
	curl_easy_setopt(server->curl, CURLOPT_WRITEDATA, &answer);
	CURLcode status = curl_easy_perform(server->curl);

	fclose(answer.out);
	if (answer.taken > MAX_ANSWER_BYTES)
		error_set(server->err, "prometheus", "choose fewer hosts with --match",
			  "Prometheus's answer is over %s", show_bytes(MAX_ANSWER_BYTES).text);
	else if (status)
		error_set(server->err, "prometheus", URL_REMEDY, "cannot ask %.300s: %s", server->shown_url,
			  curl_easy_strerror(status));
	else
		result = read_answer(server, &answer);
	free(answer.text);
	free(form);
	return result;
}

/* People paste the address of the graph page too. */
static int set_url(struct prometheus *server, const char *url)
{
	CURLU *parts = memory_or_exit(curl_url());
	char *path = NULL, *whole = NULL;

	if (curl_url_set(parts, CURLUPART_URL, url, 0) || curl_url_get(parts, CURLUPART_PATH, &path, 0)) {
		curl_url_cleanup(parts);
		return fail(server->err, "usage", URL_REMEDY, "the URL is malformed");
	}
	size_t length = strlen(path);

	while (length && path[length - 1] == '/')
		length--;
	if (length >= 6 && strncmp(path + length - 6, "/graph", 6) == 0)
		length -= 6;
	curl_url_set(parts, CURLUPART_QUERY, NULL, 0);
	curl_url_set(parts, CURLUPART_PATH, FORMAT("%.*s/api/v1/query", (int)length, path), 0);
	curl_url_get(parts, CURLUPART_URL, &whole, 0);
	curl_easy_setopt(server->curl, CURLOPT_URL, memory_or_exit(whole));
	curl_url_set(parts, CURLUPART_PASSWORD, NULL, 0);
	curl_url_set(parts, CURLUPART_PATH, FORMAT("%.*s", (int)length, path), 0);
	curl_url_get(parts, CURLUPART_URL, &server->shown_url, 0);
	memory_or_exit(server->shown_url);
	curl_free(whole);
	curl_free(path);
	curl_url_cleanup(parts);
	return 0;
}

int prometheus_open(struct prometheus *server, const char *url, const struct url_request *request,
		    struct error *err)
{
	*server = (struct prometheus){ memory_or_exit(curl_easy_init()), request, .err = err };
	if (set_url(server, url))
		return -1;
	curl_easy_setopt(server->curl, CURLOPT_WRITEFUNCTION, take_bytes);
	curl_easy_setopt(server->curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
	curl_easy_setopt(server->curl, CURLOPT_TIMEOUT, (long)ANSWER_SECONDS);
	curl_easy_setopt(server->curl, CURLOPT_ACCEPT_ENCODING, "");
	curl_easy_setopt(server->curl, CURLOPT_NETRC, (long)CURL_NETRC_OPTIONAL);
	curl_easy_setopt(server->curl, CURLOPT_USERAGENT, "rdmameter/" RDMAMETER_VERSION);
	TEXT_COPY(server->moment, request->until ?: "");
	json_auto_t *now = ask(server, "vector(time())");

	if (!now)
		return -1;
	text_format(server->moment, sizeof server->moment, "%.3f", sample_value(json_array_get(now, 0)));
	return 0;
}

void prometheus_close(struct prometheus *server)
{
	curl_easy_cleanup(server->curl);
	curl_free(server->shown_url);
}

json_t *prometheus_query(struct prometheus *server, const char *query)
{
	char *text = NULL;
	size_t bytes;

	if (error_held(server->err))
		return NULL;
	char *match = memory_or_exit(strdup(server->request->match ?: ""));
	const char *labels = text_strip(match, "{}");
	FILE *out = memory_or_exit(open_memstream(&text, &bytes));

	for (const char *at = query; *at; at++) {
		fputc(*at, out);
		if (strncmp(at, "{}", 2) == 0 || strncmp(at, ",}", 2) == 0)
			fputs(labels, out);
		if (strncmp(at, "[]", 2) == 0)
			fprintf(out, "%llums", server->request->span_ns / MILLISECOND);
	}
	fclose(out);
	json_t *samples = ask(server, memory_or_exit(text));

	free(text);
	free(match);
	return samples;
}

const char *sample_label(const json_t *sample, const char *name)
{
	return text_at(json_object_get(sample, "metric"), name);
}

double sample_value(const json_t *sample)
{
	double value =
		strtod(json_string_value(json_array_get(json_object_get(sample, "value"), 1)) ?: "", NULL);

	return isfinite(value) ? value : 0;
}
