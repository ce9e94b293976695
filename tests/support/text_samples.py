"""Small inputs that reach each corner of the text readers, as seeds for fuzzing."""

import gzip
from pathlib import Path

CSV = [
    'ts,name,v\n2024-05-02T07:45:00.25Z,"a ""b""\nc",1.5\n2024-05-02 07:46+01:00,NULL,-2e3\n',
    "Report;;\r\n\r\nDatum;Zeit;Wert\r\n31.01.2024;24:00;1.234,5\r\n01.02.2024;7:45 PM;n/a\r\n",
    'sep=|\n# note\na|a||\n007|true|"1,234"|\n+4912345678|FALSE|1\u00a0234.5|\n',
    "d\te\tf\rThu, 2 May 2024 07:45 GMT\t2024-W18-4\t20240502T0745\r"
    "Jan 31, 2024\t2024-123\t\u22121\r",
    "when,n\nThu 02 May 24 123 07:45:00.5 PM+0100,9007199254740993\n5/2024,inf\n",
    "#group,a\n,ts,v\n,1750147200,1\n\n#group,b\nV,w,TS\n2,x,1750147260\ntime,P,p\n1750147320,3,4\n",
]
JSON = [
    '{"ts":"2024-05-02T07:45:00Z","v":1.5e3,"s":"a\\n\\ud83d\\ude00"}\n{"v":NaN,"b":true}\n',
    '[\n {"m": {"a": [1, 2.5, null], "b": {"c": []}}},\n {"m": null, "l": [[{"x": "1"}]]}\n]\n',
    '{"a": 1}\n{"a": {"b": 2}}\n{"a": [3], "a": 4}\n{"a":\n',
]
LINE = [
    'm,host=a\\ b,k=1 s="D:\\\\",v=2.5 1700000000\nm v=3i,t=T 1700000001\n',
    '# note\nn\\,x,z=1,a=2 s="two\nlines",u=18446744073709551615u\r\nm v=1 1700000000000000001\n',
    "m,H=a,h=b p=1i,P=2,a_name_of_twenty_five_byte=3i 1\nm p=2.5,p_2=1\nm,p=x P=t\nm p=1\nm p=2\n",
]


def write_seeds(samples, folder):
    """Each sample in several encodings. The last byte of a seed chooses the options."""
    for number, text in enumerate(samples):
        forms = [text.encode(), text.encode("utf-16"), gzip.compress(text.encode(), mtime=0)]
        for form, data in enumerate(forms):
            for choice in (0, 1, 20, 128):
                Path(folder, f"seed-{number}-{form}-{choice}").write_bytes(data + bytes([choice]))
