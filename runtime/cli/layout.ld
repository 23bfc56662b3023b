/* Linux maps a program's code 64 KiB at a time. So code that few operators run is kept together, feature by feature,
   and takes no memory until it is used. A pattern that matches too little or too much costs only memory. */
SECTIONS
{
  .text.seldom :
  {
    /* The authors' commands */
    *(.text.*similar* .text.*annotate_snippets* .text.*parse_dockerfile* .text.*clap_complete* .text.*json_patch*
      .text.*rolecall_engine*4lint* .text.*rolecall_engine..lint* .text.*rolecall_kubernetes*fake*
      .text.*ansible_operator*simulator* .text.*ansible_operator*check* .text.*ansible_operator*cases*
      .text.*ansible_operator*galaxy* .text.*ansible_operator*playbook* .text.*ansible_operator*diff*
      .text.*ansible_operator*dockerfile* .text.*ansible_operator*image* .text.*ansible_operator*project*
      .text.*ansible_operator*reload* .text.*rolecall_kubernetes*schema* .text.*walkdir*)
    /* Sorting more than a few items, and numbers with many digits */
    *(.text.*slice4sort6stable* .text.*slice4sort8unstable* .text.*sort6shared5pivot* .text.*smallsort*small_sort*
      .text.*smallsort*sort?_* .text.*smallsort*bidirectional* .text.*serde_json*lexical* .text.*sync4mpmc* .text.*sync..mpmc*)
    /* The Lease, and who may read the metrics */
    *(.text.*k8s_openapi* .text.*kube_client*3api* .text.*kube_client..api* .text.*serde_saphyr*
      .text.*rolecall_operator5lease* .text.*rolecall_operator6server6access*)
    /* Help, and the report of a panic */
    *(.text.*clap_builder*output* .text.*clap_builder*error* .text.*gimli* .text.*addr2line* .text.*backtrace_rs*
      .text.*rustc_demangle*)
    /* Traces */
    *(.text.*opentelemetry* .text.*prost* .text.*ansible_operator*traces*)
    /* Serving TLS */
    *(.text.*rcgen* .text.*yasna* .text.*rolecall_operator6server3tls*
      .text.*rustls*server*server_conn* .text.*rustls6server* .text.*rustls..server*)
    /* HTTP from a role */
    *(.text.*ureq* .text.*builtin*http* .text.*_ZN3url* .text.*idna*)
    /* The builtin modules and lookups */
    *(.text.*rolecall_engine*builtin*modules* .text.*rolecall_engine*actions*validate*)
    *(.text.*rolecall_engine*builtin*lookups*)
    /* Files and archives */
    *(.text.*builtin*disk* .text.*_ZN3zip* .text.*ruzstd* .text.*lzma_rust2* .text.*bz2* .text.*_ZN3tar* .text.*miniz_oxide*
      .text.*zlib_rs* .text.*flate2* .text.*encoding_rs* .text.*_ZN3csv*)
    /* Regular expressions */
    *(.text.*regex* .text.*aho_corasick*)
    /* Filters, and Python's types */
    *(.text.*rolecall_template*filters* .text.*rolecall_template*library*)
    *(.text.*jmespath*)
    *(.text.*libyaml_safer* .text.*rolecall_template*yaml*emit*)
    *(.text.*rolecall_template6python* .text.*rolecall_template..python*)
    *(.text.*rolecall_template*objects* .text.*jiff*)
    *(.text.*num_bigint* .text.*rolecall_template6digest* .text.*rolecall_template*vault* .text.*blowfish* .text.*sha_crypt*
      .text.*_ZN3aes* .text.*aes..* .text.*blake2* .text.*sha2*sha512*)
    /* Child processes, pods and Python */
    *(.text.*rolecall_kubernetes*proxy*)
    *(.text.*rolecall_kubernetes*helm*)
    *(.text.*rolecall_kubernetes*pods* .text.*tungstenite*)
    *(.text.*rolecall_kubernetes*modules*nodes* .text.*rolecall_kubernetes*k8s_rollback*)
    *(.text.*rolecall_python*)
  }
}
INSERT AFTER .text;
